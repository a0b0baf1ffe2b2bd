// Package metricstest turns metrics into something that tests can match.
package metricstest

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// Series holds values by names such as `catnap_requests_total{model="m",outcome="answered"}`.
type Series map[string]float64

// Of returns Catnap's series of one namespace, less that label. The namespace "" has those without it.
func Of(families []*dto.MetricFamily, namespace string) Series {
	samples, _ := expfmt.ExtractSamples(&expfmt.DecodeOptions{}, families...) // It fails only on a type that Catnap does not use.
	series := Series{}
	for _, sample := range samples {
		name := string(sample.Metric[model.MetricNameLabel])
		if !strings.HasPrefix(name, "catnap_") || string(sample.Metric["namespace"]) != namespace {
			continue
		}
		var labels []string
		for _, label := range slices.Sorted(maps.Keys(sample.Metric)) {
			if label != model.MetricNameLabel && label != "namespace" {
				labels = append(labels, fmt.Sprintf("%s=%q", label, sample.Metric[label]))
			}
		}
		series[name+"{"+strings.Join(labels, ",")+"}"] += float64(sample.Value)
	}
	return series
}

// Parse is Of for the text of one scrape.
func Parse(text, namespace string) (Series, error) {
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(text))
	return Of(slices.Collect(maps.Values(families)), namespace), err
}

// Counted returns the series of one metric that are above 0.
func (s Series) Counted(metric string) Series {
	counted := Series{}
	for name, value := range s {
		if labels, ok := strings.CutPrefix(name, metric+"{"); ok && value > 0 {
			counted[strings.TrimSuffix(labels, "}")] = value
		}
	}
	return counted
}
