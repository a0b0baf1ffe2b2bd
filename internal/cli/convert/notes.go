package convert

import (
	"fmt"
	"slices"
	"strings"
)

// Rank says how much a note matters.
type Rank int

// The ranks, in the order in which people should read them.
const (
	// Refusal is why an object was not converted.
	Refusal Rank = iota
	// Stop keeps the model from starting, or callers from reaching it, until the user acts.
	Stop
	// Change makes something work in another way than before.
	Change
	// Detail needs nothing of the user.
	Detail
)

// Note describes something that was left out or changed, or that the user must do.
type Note struct {
	Rank Rank
	// Object is the input's kind and name.
	Object string
	// Fields are the paths or flags that the note is about. With none, it is about the whole object.
	Fields []string
	Text   string
}

func (n Note) String() string {
	if len(n.Fields) == 0 {
		return n.Object + ": " + n.Text
	}
	return n.Object + ": " + strings.Join(n.Fields, ", ") + ": " + n.Text
}

func (o *object) refuse(field, format string, args ...any) { o.note(Refusal, field, format, args...) }
func (o *object) stop(field, format string, args ...any)   { o.note(Stop, field, format, args...) }
func (o *object) change(field, format string, args ...any) { o.note(Change, field, format, args...) }
func (o *object) detail(field, format string, args ...any) { o.note(Detail, field, format, args...) }

func (o *object) note(rank Rank, field, format string, args ...any) {
	o.noteAll(rank, []string{field}, format, args...)
}

// noteAll makes one note of several fields, if there are any. The empty field is the whole object.
func (o *object) noteAll(rank Rank, fields []string, format string, args ...any) {
	if len(fields) > 0 {
		fields = slices.DeleteFunc(slices.Compact(slices.Clone(fields)), func(field string) bool { return field == "" })
		o.notes = append(o.notes, Note{Rank: rank, Object: o.String(), Fields: fields, Text: fmt.Sprintf(format, args...)})
	}
}

func (o *object) isRefused() bool {
	return slices.ContainsFunc(o.notes, func(n Note) bool { return n.Rank == Refusal })
}
