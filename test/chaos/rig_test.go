//go:build chaos

package chaos

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/yaml"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/operator/workload"
	"catnap.dev/catnap/test/chaos/check"
	"catnap.dev/catnap/test/chaos/plan"
	"catnap.dev/catnap/test/localcluster"
	"catnap.dev/catnap/test/localcluster/node"
	"catnap.dev/catnap/test/sim/engine"
)

const (
	// patience only matters when a round fails, so it is sized for several faults in a row on a loaded machine.
	patience     = 4 * time.Minute
	pollInterval = 50 * time.Millisecond
	apiTimeout   = 10 * time.Second

	namespace       = metav1.NamespaceDefault
	systemNamespace = "catnap-system"
	operator        = "operator"
	gateway         = "gateway"
)

// rig is a cluster with its models, and the log of what has been done to them.
type rig struct {
	t       *testing.T
	dir     string
	cast    []plan.Model
	cluster *localcluster.Cluster
	kube    client.Client
	engines *engines
	// metricsToken is read once, since faults take the API server away.
	metricsToken string

	// Each shared part suffers one fault at a time.
	operatorTurn, gatewayTurn, apiTurn, driverTurn sync.Mutex
	callers                                        sync.WaitGroup
	serial                                         atomic.Int64
	stuck                                          atomic.Bool

	mu         sync.Mutex
	requests   []check.Request
	faults     []check.Fault
	benchmarks []check.Activity
}

// newRig returns once every model is ready. A test that fails keeps its folder.
func newRig(t *testing.T, cast []plan.Model, options localcluster.Options) *rig {
	log.SetLogger(logr.Discard())
	r := &rig{t: t, cast: cast}
	var err error
	r.dir, err = os.MkdirTemp("", "catnap-chaos-")
	r.must(err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("The logs are in %s", r.dir)
		} else {
			r.must(os.RemoveAll(r.dir))
		}
	})
	options.Dir = r.dir
	r.cluster, err = localcluster.Start(t.Context(), options)
	r.must(err)
	t.Cleanup(func() { r.must(r.cluster.Stop()) })

	scheme := runtime.NewScheme()
	r.must(cmp.Or(clientgoscheme.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)))
	r.kube, err = client.New(r.cluster.Config, client.Options{Scheme: scheme})
	r.must(err)
	r.metricsToken, err = localcluster.MetricsToken(t.Context(), r.kube, systemNamespace)
	r.must(err)
	r.engines = watchEngines(r)
	r.deploy()
	return r
}

// must is for the test's own goroutine.
func (r *rig) must(err error) {
	if r.t.Helper(); err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) deploy() {
	for name, spec := range plan.Pools {
		pool := &v1alpha1.GPUPool{ObjectMeta: named(name)}
		r.must(yaml.UnmarshalStrict([]byte(spec), &pool.Spec))
		r.must(r.kube.Create(r.t.Context(), pool))
	}
	for _, m := range r.cast {
		r.must(r.kube.Create(r.t.Context(), r.render(m)))
	}
	for _, m := range r.cast {
		if !r.insist("the model "+m.Name+" to be ready", func() bool {
			return meta.IsStatusConditionTrue(r.live(m.Name).Status.Conditions, v1alpha1.ConditionReady)
		}) {
			r.t.FailNow()
		}
	}
}

func (r *rig) render(m plan.Model) *v1alpha1.ModelDeployment {
	behaviour := m.Quirks
	behaviour.HoldOnlyWithRequestID, behaviour.TokenDelay, behaviour.AsleepMiB = true, engine.Delay(10*time.Millisecond), new(m.LeftoversMiB())
	spec := v1alpha1.ModelDeploymentSpec{Model: "org/" + m.Name, ServedNames: []string{m.Name}}
	r.must(yaml.UnmarshalStrict([]byte(m.Spec), &spec))
	spec.Sleep.Level = int32(m.Level)
	spec.Wake.Timeout, spec.StallTimeout = metav1.Duration{Duration: plan.HoldLimit}, metav1.Duration{Duration: plan.StallLimit}
	spec.Env = r.env(m.Name, 0)
	if m.Adapter != "" {
		spec.Adapters = []v1alpha1.Adapter{{Name: m.Adapter, Path: "/adapters/" + m.Adapter}}
		spec.Wake.KeepAliveInterval = &metav1.Duration{Duration: time.Second}
	}
	if m.Pool != "" {
		behaviour.AwakeMiB = &m.AwakeMiB
		spec.Pool = &v1alpha1.PoolMembership{Name: m.Pool}
		spec.Args = []string{fmt.Sprintf("--gpu-memory-utilization=%.2f", float64(m.AwakeMiB)/plan.GPUMiB+0.005)}
	}
	if m.Pool != "" && m.Pool != "claimed" {
		spec.Template = &corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{node.TimeSliceAnnotation: m.Pool}},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: v1alpha1.EngineContainer}}},
		}
	}
	r.must(r.control(m.Name).Set(behaviour))
	return &v1alpha1.ModelDeployment{ObjectMeta: named(m.Name), Spec: spec}
}

func (r *rig) env(model string, edition int64) []corev1.EnvVar {
	return []corev1.EnvVar{{Name: engine.DirEnv, Value: r.control(model).Dir}, {Name: "EDITION", Value: fmt.Sprint(edition)}}
}

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: namespace, Name: name} }

func (r *rig) control(model string) engine.Control {
	return engine.Control{Dir: filepath.Join(r.dir, "engines", model)}
}

func (r *rig) behave(model string, change func(*engine.Behaviour)) {
	if err := r.control(model).Update(change); err != nil {
		r.t.Error(err)
	}
}

func (r *rig) save(name string, value any) {
	text, err := json.MarshalIndent(value, "", "")
	r.must(cmp.Or(err, os.WriteFile(filepath.Join(r.dir, name), text, 0o644)))
}

// within reports whether something comes true in time.
func within(limit time.Duration, holds func() bool) bool {
	for deadline := time.Now().Add(limit); !holds(); time.Sleep(pollInterval) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

// insist waits for something that must come true. If it does not, the round is stuck, and ends early.
func (r *rig) insist(what string, holds func() bool) bool {
	held := false
	if !within(patience, func() bool { held = holds(); return held || r.isStuck() }) {
		r.t.Errorf("At %s, waited %s in vain for %s", time.Now().Format(time.TimeOnly), patience, what)
		r.stuck.Store(true)
	}
	return held
}

func (r *rig) isStuck() bool { return r.stuck.Load() }

// try makes one call to an API server that may be down or frozen.
func (r *rig) try(call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(r.t.Context(), apiTimeout)
	defer cancel()
	return call(ctx)
}

// call repeats a call until the API server has taken it.
func (r *rig) call(what string, call func(context.Context) error) {
	var err error
	if !r.insist("the API server to "+what, func() bool { err = r.try(call); return err == nil }) {
		r.t.Log(err)
	}
}

func (r *rig) live(model string) *v1alpha1.ModelDeployment {
	live := new(v1alpha1.ModelDeployment)
	r.call("show a model", func(ctx context.Context) error {
		return r.kube.Get(ctx, client.ObjectKey{Namespace: namespace, Name: model}, live)
	})
	return live
}

func (r *rig) patch(ctx context.Context, model, patch string) error {
	return r.kube.Patch(ctx, &v1alpha1.ModelDeployment{ObjectMeta: named(model)}, client.RawPatch(types.MergePatchType, []byte(patch)))
}

// edit merges JSON into a model's spec.
func (r *rig) edit(model, format string, args ...any) {
	r.call("take an edit", func(ctx context.Context) error {
		return r.patch(ctx, model, `{"spec":`+fmt.Sprintf(format, args...)+`}`)
	})
}

// pods are in order of name, as the node knows them.
func (r *rig) pods(namespace string, having labels.Set) []*corev1.Pod {
	pods, _ := r.cluster.Pods().Pods(namespace).List(having.AsSelector()) // A cache cannot fail.
	slices.SortFunc(pods, func(a, b *corev1.Pod) int { return cmp.Compare(a.Name, b.Name) })
	return pods
}

func (r *rig) podsOf(model string) []*corev1.Pod {
	return r.pods(namespace, labels.Set{v1alpha1.LabelModel: model, v1alpha1.LabelRole: v1alpha1.RoleModel})
}

func (r *rig) readySystemPods(component string) []*corev1.Pod {
	return onlyReady(r.pods(systemNamespace, labels.Set{"app.kubernetes.io/component": component}))
}

func onlyReady(pods []*corev1.Pod) []*corev1.Pod {
	return slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return !workload.IsReady(pod) })
}
