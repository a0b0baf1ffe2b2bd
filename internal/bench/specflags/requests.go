package specflags

import (
	"errors"
	"regexp"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/intstr"

	"catnap.dev/catnap/api/v1alpha1"
)

var (
	routes = map[string]v1alpha1.Route{"completions": v1alpha1.RouteCompletions, "chat": v1alpha1.RouteChat, "embeddings": v1alpha1.RouteEmbeddings}
	// samplingNumber is the API's form of a temperature and of a penalty.
	samplingNumber = regexp.MustCompile(`^[0-2]([.][0-9]{1,3})?$`)
)

// requestFlags say where the serving suite's requests go, and what they ask for.
type requestFlags struct {
	route, temperature, repetitionPenalty string
	ignoreEOS                             bool
}

func (r *requestFlags) add(set *pflag.FlagSet) {
	set.StringVar(&r.route, "route", "", "serving: completions, chat or embeddings (default: chat for a dataset of conversations, or else completions)")
	set.StringVar(&r.temperature, "temperature", "", "serving: from 0, which is greedy, to 2 (default: the server's)")
	set.StringVar(&r.repetitionPenalty, "repetition-penalty", "", "serving: 1 is none (default: 1 for completions, the server's for chat)")
	set.BoolVar(&r.ignoreEOS, "ignore-eos", false, "serving: run each answer to its full length (default: true if a flag or a dataset's column gives the lengths, and for made-up prompts)")
}

func (f *Flags) validateRequests() error {
	route, known := routes[strings.ToLower(f.request.route)]
	temperature, _ := strconv.ParseFloat(f.request.temperature, 64)
	penalty, _ := strconv.ParseFloat(f.request.repetitionPenalty, 64)
	switch {
	case f.set.Changed("route") && !known:
		return errors.New("--route takes completions, chat or embeddings")
	case f.set.Changed("temperature") && (!samplingNumber.MatchString(f.request.temperature) || temperature > 2):
		return errors.New("--temperature must be a number from 0 to 2, such as 0 or 0.7")
	case f.set.Changed("repetition-penalty") && (!samplingNumber.MatchString(f.request.repetitionPenalty) || penalty == 0 || penalty > 2):
		return errors.New("--repetition-penalty must be a number above 0 and up to 2, such as 1 or 1.05")
	}
	for _, name := range []string{"temperature", "repetition-penalty", "ignore-eos", "goodput-ttft", "goodput-tpot", "output-tokens"} {
		if route == v1alpha1.RouteEmbeddings && f.set.Changed(name) && (name != "output-tokens" || !f.Runs(Phases)) {
			return errors.New("--" + name + " is not for --route embeddings, which generates no tokens")
		}
	}
	return nil
}

func (f *Flags) routeAndSampling() (v1alpha1.Route, *v1alpha1.Sampling) {
	var sampling v1alpha1.Sampling
	if f.set.Changed("temperature") {
		sampling.Temperature = new(intstr.Parse(f.request.temperature))
	}
	if f.set.Changed("repetition-penalty") {
		sampling.RepetitionPenalty = new(intstr.Parse(f.request.repetitionPenalty))
	}
	if f.set.Changed("ignore-eos") {
		sampling.IgnoreEOS = new(f.request.ignoreEOS)
	}
	return routes[strings.ToLower(f.request.route)], unlessZero(sampling)
}
