package proxy

import (
	"net/http"

	"catnap.dev/catnap/internal/cors"
	"catnap.dev/catnap/internal/units"
)

// ApplyCORS answers a preflight, and reports whether the request was one. Any other request's
// answer is marked with the policy, in place of an earlier one.
func (x *Exchange) ApplyCORS(policy *cors.Policy) (isAnswered bool) {
	if isAnswered = cors.IsPreflight(x.r); isAnswered {
		policy.AnswerPreflight(x.w, x.r)
	} else {
		policy.Mark(x.w.Header(), x.r)
	}
	return isAnswered
}

// OriginNotAllowed refuses a page whose preflight passed only because of another model.
func OriginNotAllowed(origin string) *Error {
	return newError(http.StatusForbidden, "origin_not_allowed", 0, "The model's --allowed-origins do not include %q.", units.Clip(origin, maxEchoed))
}
