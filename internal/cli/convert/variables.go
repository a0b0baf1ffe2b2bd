package convert

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"catnap.dev/catnap/api/v1alpha1"
)

// Marked text is text in which each $(NAME) of the kubelet's is written as openReference, NAME and closeMark.
// These are private-use characters, so the shell parser takes a reference for part of a word. Every other
// character stands for itself.
const (
	openReference = "\uE000"
	// openComputed begins a placeholder for text that only the running shell knows.
	openComputed = "\uE001"
	closeMark    = "\uE002"
	marks        = openReference + openComputed + closeMark
)

// maxTextBytes limits a script, and any text after its references are expanded.
const maxTextBytes = 64 << 10

var (
	kubeletReference = regexp.MustCompile(`\$\$|\$\([^)]*\)`)
	markedReference  = regexp.MustCompile(openReference + "[^" + marks + "]*" + closeMark)
	// usualName matches a variable's usual spelling. It tells $(MODEL), which envFrom may supply, from the
	// shell's $(hostname).
	usualName = regexp.MustCompile(`^[A-Z_][A-Z0-9_]*$`)
	// imageNames are variables that images and shells set. The kubelet cannot expand them.
	imageNames = []string{"HOME", "HOSTNAME", "PATH", "PWD", "USER"}
	// plainValue matches a value that any shell reads as one word, and that vLLM cannot take for a flag.
	plainValue = regexp.MustCompile(`^[\w./][\w./:@=,+-]*$`)
)

type variable struct {
	value string
	known bool
	// secret is where the value comes from, if from a Secret.
	secret *v1alpha1.APIKeySecretRef
	// imported is set if envFrom supplies the name, even where env then overrides it.
	imported bool
}

// variables is a container's environment, as far as the input shows it.
type variables struct {
	defined map[string]variable
	// unseen are the sources of envFrom that are not in the input.
	unseen []corev1.EnvFromSource
	// writtenOut names the variables whose references in the command line were replaced by their values.
	writtenOut map[string]bool
}

func (c *conversion) variablesOf(container *corev1.Container) *variables {
	v := &variables{defined: map[string]variable{}, writtenOut: map[string]bool{}}
	for _, source := range container.EnvFrom {
		if !c.importVariables(v, source) {
			v.unseen = append(v.unseen, source)
		}
	}
	for _, env := range container.Env {
		next := variable{imported: v.defined[env.Name].imported}
		switch from := env.ValueFrom; {
		case from == nil:
			next.value, next.known = v.resolve(v.mark(env.Value))
		case from.SecretKeyRef != nil:
			next.secret = &v1alpha1.APIKeySecretRef{Name: from.SecretKeyRef.Name, Key: from.SecretKeyRef.Key}
		case from.ConfigMapKeyRef != nil:
			next.value, next.known = getMap(c.lookUp("ConfigMap", from.ConfigMapKeyRef.Name), "data")[from.ConfigMapKeyRef.Key].(string)
		}
		v.defined[env.Name] = next
	}
	return v
}

// importVariables adds the variables of an envFrom source, and reports whether the input has that source. Of a
// Secret it reads only the keys.
func (c *conversion) importVariables(v *variables, source corev1.EnvFromSource) bool {
	if ref := source.ConfigMapRef; ref != nil {
		configMap := c.lookUp("ConfigMap", ref.Name)
		if configMap == nil {
			return false
		}
		for key, value := range getMap(configMap, "data") {
			text, isText := value.(string)
			v.defined[source.Prefix+key] = variable{value: text, known: isText, imported: true}
		}
	}
	if ref := source.SecretRef; ref != nil {
		secret := c.lookUp("Secret", ref.Name)
		if secret == nil {
			return false
		}
		for _, entries := range []map[string]any{getMap(secret, "data"), getMap(secret, "stringData")} {
			for key := range entries {
				v.defined[source.Prefix+key] = variable{secret: &v1alpha1.APIKeySecretRef{Name: ref.Name, Key: key}, imported: true}
			}
		}
	}
	return true
}

func (v *variables) mayDefine(name string) bool {
	_, defined := v.defined[name]
	return defined || len(v.unseen) > 0 && usualName.MatchString(name) && !slices.Contains(imageNames, name)
}

func reference(name string) string { return openReference + name + closeMark }

// mark turns the references that the kubelet would expand into marked text.
func (v *variables) mark(text string) string {
	return kubeletReference.ReplaceAllStringFunc(text, func(match string) string {
		if match == "$$" {
			return "$"
		}
		if name := match[len("$(") : len(match)-len(")")]; v.mayDefine(name) {
			return reference(name)
		}
		return match
	})
}

// unmark turns marked text back into the kubelet's syntax. It escapes $ only if the kubelet would misread it.
func (v *variables) unmark(marked string) string {
	text := strings.NewReplacer(openReference, "$(", closeMark, ")").Replace(marked)
	if v.mark(text) == marked {
		return text
	}
	return strings.NewReplacer("$", "$$", openReference, "$(", closeMark, ")").Replace(marked)
}

// substitute replaces the references whose values are known and wanted.
func (v *variables) substitute(marked string, wanted func(value string) bool) string {
	size := len(marked)
	return markedReference.ReplaceAllStringFunc(marked, func(match string) string {
		known := v.defined[strings.Trim(match, marks)]
		if !known.known || !wanted(known.value) || size > maxTextBytes || strings.ContainsAny(known.value, marks) {
			return match
		}
		size += len(known.value)
		return known.value
	})
}

// writeOut is substitute for text that ends up in the model. It records the variables, so that a note can name
// them.
func (v *variables) writeOut(marked string, wanted func(value string) bool) string {
	for _, match := range markedReference.FindAllString(marked, -1) {
		if name := strings.Trim(match, marks); v.defined[name].known && wanted(v.defined[name].value) {
			v.writtenOut[name] = true
		}
	}
	return v.substitute(marked, wanted)
}

// resolve returns the text that the program will see, and whether the input determines that text.
func (v *variables) resolve(marked string) (string, bool) {
	text := v.substitute(marked, func(string) bool { return true })
	if strings.ContainsAny(text, marks) || len(text) > maxArgLength {
		return "", false
	}
	return text, true
}
