package modeldeployment

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"catnap.dev/catnap/api/v1alpha1"
)

// refusedError is a write that will keep failing until someone changes something.
type refusedError struct{ error }

// refusal returns the message for status, if there is one in err.
func refusal(err error) string {
	if refused, ok := errors.AsType[refusedError](err); ok {
		return refused.Error()
	}
	return ""
}

type object[T any] interface {
	*T
	client.Object
}

// ensure creates desired, or mends the object that has its name. It writes only a change.
func ensure[T any, P object[T]](ctx context.Context, r *Reconciler, model *v1alpha1.ModelDeployment, desired P, mend func(live P)) error {
	live := P(new(T))
	err := r.Client.Get(ctx, client.ObjectKeyFromObject(desired), live)
	if apierrors.IsNotFound(err) {
		// The cache holds only objects with our label.
		err = r.API.Get(ctx, client.ObjectKeyFromObject(desired), live)
	}
	if apierrors.IsNotFound(err) {
		live = nil
	} else if err != nil {
		return err
	}
	written, err := write(ctx, r.Client, model, live, desired, mend)
	if written && live == nil {
		awaitWrite(ctx, r.Client, desired)
	} else if written {
		awaitWrite(ctx, r.Client, live)
	}
	return err
}

// write is ensure, given the live object or nil.
func write[T any, P object[T]](ctx context.Context, c client.Client, model *v1alpha1.ModelDeployment, live, desired P, mend func(live P)) (written bool, err error) {
	what := fmt.Sprintf("the %s %q", reflect.TypeFor[T]().Name(), desired.GetName())
	switch {
	case live == nil:
		err = c.Create(ctx, desired)
	case isLeftOver(live, model):
		return false, fmt.Errorf("%s of an earlier model of this name is still being deleted", what)
	case !metav1.IsControlledBy(live, model):
		return false, refusedError{fmt.Errorf("%s exists and is not this model's; delete it, or give the model another name", what)}
	default:
		before := live.DeepCopyObject()
		live.SetLabels(labels.Merge(live.GetLabels(), desired.GetLabels()))
		if mend(live); equality.Semantic.DeepEqual(before, live) {
			return false, nil
		}
		err = c.Update(ctx, live)
	}
	if isRefusal(err) {
		return false, refusedError{fmt.Errorf("%s was refused: %w", what, err)}
	}
	return err == nil, err
}

// isRefusal includes an admission webhook that is down, which the API tells from its own passing
// troubles only in words.
func isRefusal(err error) bool {
	return apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err) || apierrors.IsRequestEntityTooLargeError(err) ||
		apierrors.IsInternalError(err) && strings.Contains(err.Error(), "failed calling webhook")
}

func isLeftOver(live metav1.Object, model *v1alpha1.ModelDeployment) bool {
	owner := metav1.GetControllerOf(live)
	return owner != nil && owner.Kind == "ModelDeployment" && owner.Name == model.Name && owner.UID != model.UID
}

// remove deletes the model's object of this name, if there is one.
func remove[T any, P object[T]](ctx context.Context, c client.Client, model *v1alpha1.ModelDeployment, named P) error {
	key, live := client.ObjectKeyFromObject(named), P(new(T))
	if err := c.Get(ctx, key, live); err != nil || !metav1.IsControlledBy(live, model) {
		return client.IgnoreNotFound(err)
	}
	if err := c.Delete(ctx, live, client.Preconditions{UID: new(live.GetUID())}, client.PropagationPolicy(metav1.DeletePropagationBackground)); err != nil {
		return client.IgnoreNotFound(err)
	}
	awaitCache(ctx, func() bool { return c.Get(ctx, key, live) != nil || !live.GetDeletionTimestamp().IsZero() })
	return nil
}

// awaitWrite keeps the next reconcile from deciding on what this one has already changed, and
// so from replacing or removing a second replica.
func awaitWrite[T any, P object[T]](ctx context.Context, cache client.Reader, written P) {
	awaitCache(ctx, func() bool {
		cached := P(new(T))
		if cache.Get(ctx, client.ObjectKeyFromObject(written), cached) != nil {
			return false
		}
		order, err := resourceversion.CompareResourceVersion(cached.GetResourceVersion(), written.GetResourceVersion())
		return err != nil || order >= 0
	})
}

func awaitCache(ctx context.Context, caughtUp func() bool) {
	// Giving up is safe enough: the object may have been deleted since, and then never arrives.
	_ = wait.PollUntilContextTimeout(ctx, 2*time.Millisecond, 5*time.Second, true, func(context.Context) (bool, error) { return caughtUp(), nil })
}
