package tracing

import (
	"cmp"
	"context"
	"net/http"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/proxy"
)

// Span is one request's stay in this process.
type Span struct {
	tracer trace.Tracer
	span   trace.Span
}

// Begin starts a span in the caller's trace, and makes it the parent in the request's headers, which are
// forwarded. It returns nil if tracing is off, and for probes and scrapes, which are never a POST.
func (t *Tracer) Begin(r *http.Request) *Span {
	if t == nil || !proxy.IsCall(r) {
		return nil
	}
	headers := propagation.HeaderCarrier(r.Header)
	ctx, span := t.tracer.Start(propagation.TraceContext{}.Extract(r.Context(), headers), r.Method, trace.WithSpanKind(trace.SpanKindServer))
	propagation.TraceContext{}.Inject(ctx, headers)
	return &Span{tracer: t.tracer, span: span}
}

// End ends the span, with children for the time that this process held the request. It returns the
// trace's id, or "" if the span is nil or was not sampled.
func (s *Span) End(summary proxy.Summary) (traceID string) {
	if s == nil || !s.span.IsRecording() {
		return ""
	}
	defer s.span.End()
	s.span.SetName(strings.TrimSpace(cmp.Or(summary.Method, http.MethodPost) + " " + summary.Route))
	s.span.SetAttributes(attributes(summary)...)
	if summary.Outcome == control.Errored || summary.Outcome == control.TimedOut {
		s.span.SetStatus(codes.Error, summary.Code)
	}
	if len(summary.Intervals) > 0 {
		s.addHold(summary.Intervals)
	}
	return s.span.SpanContext().TraceID().String()
}

func (s *Span) addHold(intervals []proxy.Interval) {
	ctx, hold := s.tracer.Start(trace.ContextWithSpan(context.Background(), s.span), "catnap.hold", trace.WithTimestamp(intervals[0].From))
	for _, interval := range intervals {
		_, stage := s.tracer.Start(ctx, "catnap."+interval.Stage.String(), trace.WithTimestamp(interval.From))
		stage.End(trace.WithTimestamp(interval.To))
	}
	hold.End(trace.WithTimestamp(intervals[len(intervals)-1].To))
}

func attributes(s proxy.Summary) []attribute.KeyValue {
	all := append(make([]attribute.KeyValue, 0, 16),
		attribute.String("http.request.method", cmp.Or(s.Method, http.MethodPost)), attribute.Int("http.response.status_code", s.Status),
		attribute.String("catnap.request_id", s.ID), attribute.String("catnap.outcome", s.Outcome.String()))
	for _, text := range [...]attribute.KeyValue{
		attribute.String("http.route", s.Route), attribute.String("error.type", s.Code), attribute.String("gen_ai.request.model", s.ServedName),
		attribute.String("catnap.namespace", s.Namespace), attribute.String("catnap.model", s.Model),
		attribute.String("catnap.key", s.Key), attribute.String("catnap.pod", s.Pod),
	} {
		if text.Value.AsString() != "" {
			all = append(all, text)
		}
	}
	if s.Waits.Paused > 0 {
		all = append(all, attribute.Float64("catnap.paused_ms", proxy.Milliseconds(s.Waits.Paused)))
	}
	if s.Tokens != nil {
		all = append(all, attribute.Int64("gen_ai.usage.input_tokens", s.Tokens.Prompt), attribute.Int64("gen_ai.usage.output_tokens", s.Tokens.Completion))
	}
	return all
}
