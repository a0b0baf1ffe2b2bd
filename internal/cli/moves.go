package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/bench/report"
	"catnap.dev/catnap/internal/cli/manual"
)

const (
	// defaultMoveTimeout is longer than the supervisor's timeout for a sleep, and than a held request waits
	// for a wake.
	defaultMoveTimeout = 15 * time.Minute
	// quietPeriod is how long a request may go unanswered before the user is told.
	quietPeriod = 10 * time.Second
)

type moveOptions struct {
	connect  connector
	move     manual.Move
	selector string
	all      bool
	timeout  time.Duration
}

func sleepCommand(connect connector) *cobra.Command {
	return moveCommand(connect, manual.Sleep, "Put models to sleep, and show the GPU memory freed",
		"Running requests finish first, and pinned replicas stay awake. The next request wakes the model.")
}

func wakeCommand(connect connector) *cobra.Command {
	return moveCommand(connect, manual.Wake, "Wake models, and show how long that took",
		"A model that is scaled to zero is started. It sleeps again once it has been idle for spec.sleep.after.")
}

func restartCommand(connect connector) *cobra.Command {
	return moveCommand(connect, manual.Restart, "Replace models' pods, one replica at a time",
		"It works as an update does: running requests finish, and the other replicas serve meanwhile.")
}

func moveCommand(connect connector, move manual.Move, summary, details string) *cobra.Command {
	o := moveOptions{connect: connect, move: move}
	cmd := &cobra.Command{
		Use:   move.Verb + " (MODEL... | -l SELECTOR | --all)",
		Short: summary,
		Long:  summary + ".\n\n" + details + "\nCtrl-C and --timeout end the wait, and leave the request standing.",
		Example: fmt.Sprintf(`  kubectl catnap %[1]s qwen
  kubectl catnap %[1]s -l team=search --timeout 2m`, move.Verb),
		ValidArgsFunction: completeObjects(connect, modelKind),
		RunE:              o.run,
	}
	addSelectorFlag(cmd, &o.selector)
	cmd.Flags().BoolVar(&o.all, "all", false, "every model in the namespace")
	cmd.Flags().DurationVar(&o.timeout, "timeout", defaultMoveTimeout, "how long to wait; 0 is for ever")
	return cmd
}

// pending is a request that has not yet ended.
type pending struct {
	// asked is the model just after its annotation was set.
	asked *v1alpha1.ModelDeployment
	last  manual.Outcome
}

// run asks each selected model to make the move, and waits. One model's failure does not stop the others.
func (o *moveOptions) run(cmd *cobra.Command, args []string) error {
	chosen, err := o.selection(args)
	if err != nil {
		return err
	}
	c, err := o.connect()
	if err != nil {
		return err
	}
	chosen.namespace = c.namespace
	found := fetch[*v1alpha1.ModelDeployment](cmd.Context(), c, chosen)
	if found.err != nil {
		return explain(found.err)
	}
	if len(found.objects)+len(args) == 0 {
		return fmt.Errorf("no models found in namespace %s", c.namespace)
	}
	var problems []error
	for _, name := range chosen.names {
		if found.named(name) == nil {
			problems = append(problems, modelKind.missing(c.namespace, name))
		}
	}

	var requests []*pending
	benchmarks := c.runningBenchmarks(cmd.Context())
	for _, model := range found.objects {
		if err := o.ask(cmd.Context(), c, model, benchmarks[model.Name]); err != nil {
			problems = append(problems, err)
		} else {
			requests = append(requests, &pending{asked: model})
		}
	}
	return errors.Join(append(problems, o.await(cmd, c, requests)...)...)
}

func (o *moveOptions) selection(args []string) (chosen selection, err error) {
	switch ways := min(len(args), 1) + min(len(o.selector), 1); {
	case ways == 0 && !o.all:
		return chosen, errors.New("name a model, or choose some with --selector or --all")
	case ways > 1 || ways == 1 && o.all:
		return chosen, errors.New("give only one of names, --selector and --all")
	}
	chosen.kind = modelKind
	for _, arg := range args {
		name, err := modelKind.nameIn(arg)
		if err != nil {
			return chosen, err
		}
		chosen.names = append(chosen.names, name)
	}
	chosen.labels, err = parseSelector(o.selector)
	return chosen, errors.Join(err, checkTimeout(o.timeout))
}

// runningBenchmarks maps a model's name to the benchmark that is measuring the model itself, and not a copy.
// The map is empty for a user who may not list benchmarks.
func (c *cluster) runningBenchmarks(ctx context.Context) map[string]string {
	byModel := map[string]string{}
	for _, b := range fetch[*v1alpha1.ModelBenchmark](ctx, c, selection{kind: benchmarkKind, namespace: c.namespace}).objects {
		for _, model := range b.ModelsInUse() {
			byModel[model] = b.Name
		}
	}
	return byModel
}

// ask sets the request annotation. It replaces model with the API server's answer, whose status is the last
// from before the request.
func (o *moveOptions) ask(ctx context.Context, c *cluster, model *v1alpha1.ModelDeployment, benchmark string) error {
	now := time.Now()
	if reason := o.move.BlockedReason(model, now); reason != "" {
		return o.failure(model, reason)
	}
	if benchmark != "" {
		return o.failure(model, fmt.Sprintf("the benchmark %s is measuring it; wait for that, or delete it", benchmark))
	}
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, o.move.Annotation, now.UTC().Format(time.RFC3339Nano))
	// Start from an empty object, or decoding would keep fields that status has dropped since the list.
	*model = v1alpha1.ModelDeployment{ObjectMeta: metav1.ObjectMeta{Namespace: model.Namespace, Name: model.Name}}
	return explain(c.Patch(ctx, model, client.RawPatch(types.MergePatchType, patch), fieldManager))
}

func (o *moveOptions) failure(model *v1alpha1.ModelDeployment, cause string) error {
	// The cause is escaped, or a line break in it would look like the plugin's own output.
	return fmt.Errorf("%s cannot %s: %s", model.Name, o.move.Verb, report.Printable(cause))
}

// await prints each model's outcome as it comes.
func (o *moveOptions) await(cmd *cobra.Command, c *cluster, requests []*pending) (problems []error) {
	if len(requests) == 0 {
		return nil
	}
	ctx, stop := interruptible(cmd.Context(), o.timeout)
	defer stop()
	// Follow the models by name, since their labels may change during the wait.
	followed := selection{kind: modelKind, namespace: c.namespace}
	for _, r := range requests {
		followed.names = append(followed.names, r.asked.Name)
	}
	changes, quiet := follow[*v1alpha1.ModelDeployment](ctx, c, followed), time.After(quietPeriod)
	for len(requests) > 0 {
		select {
		case <-ctx.Done():
			return append(problems, o.stopWaiting(whyEnded(ctx, o.timeout), requests))
		case <-quiet:
			for _, r := range requests {
				if r.last.State == manual.Unanswered {
					cmd.PrintErrf("%s: %s\n", r.asked.Name, o.unansweredMessage(r))
				}
			}
		case now := <-changes:
			if err := now.fatal(); err != nil {
				return append(problems, o.stopWaiting(err, requests))
			}
			requests = slices.DeleteFunc(requests, func(r *pending) bool {
				ended, err := o.advance(cmd, r, now)
				problems = append(problems, err)
				return ended
			})
		}
	}
	return problems
}

func (o *moveOptions) advance(cmd *cobra.Command, r *pending, now snapshot[*v1alpha1.ModelDeployment]) (ended bool, _ error) {
	name, previous := r.asked.Name, r.last
	if now.err != nil {
		r.last = manual.Outcome{State: manual.Underway, Text: unreachableMessage(now.err)}
	} else {
		r.last = o.move.Evaluate(r.asked, now.named(name), time.Now())
	}
	switch {
	case r.last.State == manual.Done:
		return true, printLines(cmd.OutOrStdout(), name+" "+r.last.Text)
	case r.last.State == manual.Failed:
		return true, o.failure(r.asked, r.last.Text)
	case r.last.State == manual.Underway && r.last != previous:
		cmd.PrintErrln(report.Printable(name + ": " + r.last.Text))
	}
	return false, nil
}

// unansweredMessage describes a request that status shows no sign of. It can only ask whether the operator
// runs, since the user may have no access to the operator's namespace.
func (o *moveOptions) unansweredMessage(r *pending) string {
	const question = "the operator has not answered; is it running?"
	if o.move.Annotation == v1alpha1.AnnotationSleepRequest && r.asked.Status.Phase == v1alpha1.PhaseAwake {
		return question + " (A long answer, or a large model's first sleep, can also take minutes.)"
	}
	return question
}

// stopWaiting returns an error that gives the state of each unfinished request, and how to withdraw it.
func (o *moveOptions) stopWaiting(cause error, requests []*pending) error {
	problems := []error{cause}
	for _, r := range requests {
		if r.last.State == manual.Unanswered {
			r.last.Text = o.unansweredMessage(r)
		}
		stands := "The request stands."
		if !o.move.ReplacesPods {
			stands += fmt.Sprintf(" Until a pod has it, this takes it back: kubectl annotate -n %s mdep/%s %s-", r.asked.Namespace, r.asked.Name, o.move.Annotation)
		}
		problems = append(problems, fmt.Errorf("%s: %s\n%s", r.asked.Name, report.Printable(r.last.Text), stands))
	}
	return errors.Join(problems...)
}
