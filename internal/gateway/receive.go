package gateway

import (
	"net/http"

	"catnap.dev/catnap/internal/proxy"
)

// receive reads a request whose model only its body names. Before it waits for a body or reads a large one, the caller's key is
// tried on all of the namespace's models. Those with a key get room of their own, and a large body that no model admits is refused.
func (n *namespace) receive(x *proxy.Exchange, r *http.Request) *proxy.Error {
	if x.HasSmallBody() && x.HasArrived() {
		return x.Receive(n.account)
	}
	var refusal *proxy.Error
	hasOpenModel := false
	for _, m := range n.byUID {
		keys := m.route.Load().APIKeys
		if keys == nil {
			hasOpenModel = true
			continue
		}
		_, err := proxy.Authorize(keys, r.Header)
		if err == nil {
			return x.ReceiveUnrouted(n.account, true)
		}
		refusal = moreTelling(refusal, err)
	}
	if refusal != nil && !hasOpenModel && !x.HasSmallBody() {
		return refusal
	}
	// Namespaces with no model share one account, so a caller gains no room by inventing namespaces.
	return x.ReceiveUnrouted(n.account, false)
}
