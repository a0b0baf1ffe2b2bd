//go:build chaos

package chaos

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/pod/proc"
	"catnap.dev/catnap/test/chaos/check"
	"catnap.dev/catnap/test/localcluster"
	"catnap.dev/catnap/test/sim/gpu"
)

// aWhile is how long things must stay as they are to count as at rest.
const aWhile = 2 * time.Second

// comeToRest has each model answer once more.
func (r *rig) comeToRest() {
	var asked sync.WaitGroup
	for _, m := range r.cast {
		asked.Go(func() { r.awaitAnswer(m.Name) })
	}
	asked.Wait()
}

// settle waits until a look finds nothing wrong, and goes on finding nothing for a time.
func (r *rig) settle(steadyFor time.Duration, look func() []check.Breach) {
	var last []check.Breach
	lastWrong := time.Now()
	if !r.insist("things to come right", func() bool {
		time.Sleep(4 * pollInterval)
		if found := look(); len(found) > 0 {
			last, lastWrong = found, time.Now()
			return false
		}
		return time.Since(lastWrong) >= steadyFor
	}) {
		r.report(last)
	}
}

func (r *rig) list(list client.ObjectList) {
	r.call("list objects", func(ctx context.Context) error { return r.kube.List(ctx, list, client.InNamespace(namespace)) })
}

func (r *rig) checkStatuses() {
	r.settle(aWhile, func() []check.Breach {
		var models v1alpha1.ModelDeploymentList
		var pools v1alpha1.GPUPoolList
		r.list(&models)
		r.list(&pools)
		truth := check.Truth{Cast: r.cast, Pods: map[string][]string{}}
		truth.Living, truth.Gone = r.engines.snapshot()
		for _, m := range r.cast {
			for _, pod := range r.podsOf(m.Name) {
				truth.Pods[m.Name] = append(truth.Pods[m.Name], pod.Name)
			}
		}
		return check.Statuses(truth, models.Items, pools.Items)
	})
}

func (r *rig) checkBenchmarks() {
	var benchmarks v1alpha1.ModelBenchmarkList
	r.settle(0, func() []check.Breach {
		var reports v1alpha1.BenchmarkReportList
		var jobs batchv1.JobList
		r.list(&benchmarks)
		r.list(&reports)
		r.list(&jobs)
		return check.Benchmarks(benchmarks.Items, reports.Items, jobs.Items)
	})
	for _, b := range benchmarks.Items {
		if failed := meta.FindStatusCondition(b.Status.Conditions, v1alpha1.ConditionFailed); failed != nil {
			r.t.Logf("%s of %s failed: %s", b.Name, b.Spec.ModelRef.Name, failed.Message)
		}
	}
	r.t.Logf("There were %d benchmarks", len(benchmarks.Items))
}

// checkLeftovers ends the round: to show its goroutines, a program must quit.
func (r *rig) checkLeftovers() {
	if len(r.leftObjects()) == 0 || len(r.leftProcesses()) == 0 {
		r.t.Error("The search for leftovers misses even the objects or the processes of living models")
	}
	r.checkGoroutines(r.pods(namespace, labels.Set{v1alpha1.LabelRole: v1alpha1.RoleModel}), v1alpha1.EngineContainer)
	for _, kind := range []client.Object{&v1alpha1.ModelBenchmark{}, &v1alpha1.ModelDeployment{}, &v1alpha1.GPUPool{}} {
		r.call("delete everything", func(ctx context.Context) error { return r.kube.DeleteAllOf(ctx, kind, client.InNamespace(namespace)) })
	}
	r.settle(0, func() []check.Breach { return append(r.leftObjects(), r.leftProcesses()...) })

	if r.isStuck() {
		return
	}
	if leader := r.awaitLeader(); leader != nil {
		fewest := r.metric(leader, "go_goroutines")
		r.settle(aWhile, func() []check.Breach {
			if now := r.metric(leader, "go_goroutines"); now < fewest {
				fewest = now
				return []check.Breach{leftOver("the leader's goroutines are still ending")}
			}
			return nil
		})
	}
	r.checkGoroutines(r.readySystemPods(operator), operator)
	r.checkGoroutines(r.readySystemPods(gateway), gateway)
	for _, sign := range localcluster.FaultSigns() {
		if logs, err := r.cluster.LogsContaining(sign); err != nil || len(logs) > 0 {
			r.t.Errorf("Logs with %q: %v, %v", sign, logs, err)
		}
	}
}

func leftOver(format string, args ...any) check.Breach {
	return check.Breach{Rule: check.LeftOver, Detail: fmt.Sprintf(format, args...)}
}

func (r *rig) leftObjects() (breaches []check.Breach) {
	for _, list := range []client.ObjectList{
		&corev1.PodList{}, &batchv1.JobList{}, &appsv1.DeploymentList{}, &corev1.SecretList{}, &resourcev1.ResourceClaimList{},
		&appsv1.ControllerRevisionList{}, &policyv1.PodDisruptionBudgetList{},
	} {
		r.list(list)
		r.must(meta.EachListItem(list, func(object runtime.Object) error {
			breaches = append(breaches, leftOver("%T %s", object, object.(client.Object).GetName()))
			return nil
		}))
	}
	return breaches
}

// leftProcesses looks at all below this process, which an orphan cannot leave. Only the operators and the gateways may remain.
func (r *rig) leftProcesses() (breaches []check.Breach) {
	pids, err := proc.Descendants()
	r.must(err)
	for _, pid := range pids {
		process, err := procfs.NewProc(pid)
		if err != nil || !hasVariables(pid, gpu.DirEnv+"="+r.cluster.GPUDir) {
			continue
		}
		if command, _ := process.CmdLine(); len(command) > 0 && !slices.Contains(command, operator) && !slices.Contains(command, gateway) {
			breaches = append(breaches, leftOver("process %d: %s", pid, command))
		}
	}
	return breaches
}

func (r *rig) checkGoroutines(pods []*corev1.Pod, container string) {
	const heading = "SIGQUIT: quit"
	sawOwn := false
	for _, pod := range pods {
		process := r.container(pod.Namespace, pod.Name, container)
		// A model may be scaling to zero.
		if process == nil || pod.DeletionTimestamp != nil || process.Signal(syscall.SIGQUIT) != nil {
			continue
		}
		<-process.Done()
		log, err := r.cluster.PodLog(pod.Namespace, pod.Name, container)
		r.must(err)
		_, dump, _ := strings.Cut(log, heading)
		sawOwn = sawOwn || len(check.Goroutines(dump)) > 0
		r.report(check.LeftGoroutines(pod.Name, dump))
	}
	if !sawOwn {
		r.t.Errorf("No %s container showed a goroutine of Catnap's, so none was checked", container)
	}
}
