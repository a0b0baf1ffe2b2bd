package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/yaml"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/bench/report"
	"catnap.dev/catnap/internal/cli/convert"
	"catnap.dev/catnap/internal/vllm"
)

func convertCommand() *cobra.Command {
	var files []string
	var image string
	var verbose bool
	cmd := &cobra.Command{
		Use:   "convert -f FILE",
		Short: "Turn vLLM workloads into ModelDeployments",
		Long: `Turn vLLM workloads into ModelDeployments. It needs no cluster, and changes nothing.

The ModelDeployments go to standard output, and notes to standard error: first what was not converted,
then what stops a model or its callers, then what changes. If a workload cannot be converted, the others
still are, and the exit status is 1.

Give the objects around the workload too. ConfigMaps are read for variables and scripts, and each Service,
route, autoscaler, policy and monitor that needs an edit gets a note.`,
		Example: `  kubectl catnap convert -f vllm.yaml > model.yaml
  kubectl catnap convert -f vllm.yaml --image ` + vllm.DefaultImage + ` > model.yaml
  kubectl get all,configmap,ingress,networkpolicy,pdb -o yaml | kubectl catnap convert -f - > models.yaml
  helm template qwen ./chart | kubectl catnap convert -f - > model.yaml`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 || len(files) == 0 {
				return errors.New("give each manifest with -f FILE, or -f - for standard input")
			}
			if cmd.Flags().Changed("image") && (image == "" || strings.ContainsFunc(image, unicode.IsSpace)) {
				return errors.New("--image must be an image reference with no spaces, such as " + vllm.DefaultImage)
			}
			return runConvert(cmd, files, convert.Options{Namespace: givenNamespace(cmd), Image: image}, verbose)
		},
	}
	cmd.Flags().StringArrayVarP(&files, "filename", "f", nil, "a manifest in YAML or JSON, or - for standard input; may be repeated")
	cmd.Flags().StringVar(&image, "image", "", "the vLLM image of every model, in place of the workloads' own")
	cmd.Flags().BoolVar(&verbose, "verbose", false, "also print the notes that need nothing of you")
	utilruntime.Must(cmd.MarkFlagFilename("filename", "yaml", "yml", "json"))
	return cmd
}

func runConvert(cmd *cobra.Command, files []string, options convert.Options, verbose bool) error {
	var documents []convert.Document
	var notes []convert.Note
	for _, path := range files {
		read, err := parseFile(path, cmd.InOrStdin(), parseObjects)
		if errors.Is(err, errNoObject) {
			err = fmt.Errorf("%w; for a chart, give the output of helm template", err)
		}
		if err != nil {
			return err
		}
		name := fileName(path)
		for i, object := range read.objects {
			encoded, _ := json.Marshal(object.Object) // It was decoded from JSON.
			documents = append(documents, convert.Document{Source: fmt.Sprintf("%s: object %d", name, i+1), JSON: encoded})
		}
		for _, repeat := range read.repeats {
			notes = append(notes, convert.Note{Rank: convert.Change, Object: name, Text: repeat.Error() + "; only the last counts, as with kubectl"})
		}
	}
	result, err := convert.Convert(documents, options)
	if err != nil {
		return err
	}
	var manifests [][]byte
	for _, model := range result.Models {
		manifest, err := marshalModel(model)
		if err != nil {
			return err
		}
		manifests = append(manifests, manifest)
	}
	if _, err := cmd.OutOrStdout().Write(bytes.Join(manifests, []byte("---\n"))); err != nil {
		return err
	}
	notes = append(notes, result.Notes...)
	printNotes(cmd, notes, verbose)
	if len(result.Models) == 0 {
		return errors.New("the input holds no workload that runs vLLM and can be converted")
	}
	cmd.PrintErrf("Converted %d. A model sleeps after 5 idle minutes (spec.sleep), and the gateway offers it to every namespace (spec.exposure). Delete the old workload once its model serves.\n", len(result.Models))
	if slices.ContainsFunc(notes, func(n convert.Note) bool { return n.Rank == convert.Refusal }) {
		return errors.New("not all that runs vLLM was converted; the first lines say why")
	}
	return nil
}

// marshalModel writes a model as YAML, without the empty maps that Go writes for a pod template's structs.
func marshalModel(model *v1alpha1.ModelDeployment) ([]byte, error) {
	var fields any
	if err := recode(model, &fields); err != nil {
		return nil, err
	}
	removeEmpty(fields, "resources", "metadata")
	return yaml.Marshal(fields)
}

func removeEmpty(value any, names ...string) {
	switch v := value.(type) {
	case []any:
		for _, item := range v {
			removeEmpty(item, names...)
		}
	case map[string]any:
		for _, field := range v {
			removeEmpty(field, names...)
		}
		for _, name := range names {
			if field, isMap := v[name].(map[string]any); isMap && len(field) == 0 {
				delete(v, name)
			}
		}
	}
}

// shortPaths removes the prefixes that nearly all field paths share, to keep notes short.
var shortPaths = strings.NewReplacer("spec.template.spec.", "", "spec.leaderWorkerTemplate.", "")

var headings = []string{
	convert.Refusal: "Not converted:",
	convert.Stop:    "Stops a model or its callers, until you act:",
	convert.Change:  "Changes:",
	convert.Detail:  "Details:",
}

func printNotes(cmd *cobra.Command, notes []convert.Note, verbose bool) {
	for rank, heading := range headings {
		ranked := slices.DeleteFunc(slices.Clone(notes), func(n convert.Note) bool { return int(n.Rank) != rank })
		switch {
		case len(ranked) == 0:
		case rank == int(convert.Detail) && !verbose:
			cmd.PrintErrf("%s --verbose shows %d more.\n", heading, len(ranked))
		default:
			cmd.PrintErrln(heading)
			for _, note := range ranked {
				cmd.PrintErrln("  - " + report.Printable(shortPaths.Replace(note.String())))
			}
		}
	}
}
