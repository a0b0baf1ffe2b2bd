package modeldeployment

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/controllers/writes"
)

// refusedError is a write that will keep failing until someone changes something.
type refusedError struct{ error }

func (e refusedError) Unwrap() error { return e.error }

// refusal returns the message of a refusedError in err, or "".
func refusal(err error) string {
	if refused, ok := errors.AsType[refusedError](err); ok {
		return refused.Error()
	}
	return ""
}

// ensure creates desired, or applies mutate to the object that has its name. It writes only if that
// changes something.
func ensure[T any, P writes.Object[T]](ctx context.Context, r *Reconciler, model *v1alpha1.ModelDeployment, desired P, mutate func(live P)) error {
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
	written, err := write(ctx, r.Client, model, live, desired, mutate)
	if written && live == nil {
		writes.Await(ctx, r.Client, desired)
	} else if written {
		writes.Await(ctx, r.Client, live)
	}
	return err
}

// amend is ensure for an object that exists, given a copy of it.
func amend[T any, P writes.Object[T]](ctx context.Context, c client.Client, model *v1alpha1.ModelDeployment, live P, mutate func(live P)) error {
	written, err := write(ctx, c, model, live, live, mutate)
	if written {
		writes.Await(ctx, c, live)
	}
	return err
}

// write is ensure, given the live object or nil.
func write[T any, P writes.Object[T]](ctx context.Context, c client.Client, model *v1alpha1.ModelDeployment, live, desired P, mutate func(live P)) (written bool, err error) {
	what := describeObject(desired)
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
		if mutate(live); equality.Semantic.DeepEqual(before, live) {
			return false, nil
		}
		err = c.Update(ctx, live)
	}
	return err == nil, markRefusal(err, what)
}

func describeObject[T any, P writes.Object[T]](object P) string {
	return fmt.Sprintf("the %s %q", reflect.TypeFor[T]().Name(), object.GetName())
}

// markRefusal turns the error of a write into a refusedError, if it is one.
func markRefusal(err error, what string) error {
	if writes.IsRefusal(err) && !writes.IsNamespaceEnding(err) {
		return refusedError{fmt.Errorf("%s was refused: %w", what, err)}
	}
	return err
}

func isLeftOver(live metav1.Object, model *v1alpha1.ModelDeployment) bool {
	owner := metav1.GetControllerOf(live)
	return owner != nil && owner.Kind == "ModelDeployment" && owner.Name == model.Name && owner.UID != model.UID
}

// remove deletes the model's object of this name, if there is one.
func remove[T any, P writes.Object[T]](ctx context.Context, c client.Client, model *v1alpha1.ModelDeployment, named P, how metav1.DeletionPropagation) error {
	key, live := client.ObjectKeyFromObject(named), P(new(T))
	if err := c.Get(ctx, key, live); err != nil || !metav1.IsControlledBy(live, model) {
		return client.IgnoreNotFound(err)
	}
	if err := c.Delete(ctx, live, client.Preconditions{UID: new(live.GetUID())}, client.PropagationPolicy(how)); err != nil {
		return client.IgnoreNotFound(err)
	}
	writes.AwaitDeletion(ctx, c, live)
	return nil
}
