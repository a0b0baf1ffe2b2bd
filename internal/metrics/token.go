package metrics

import (
	"crypto/subtle"
	"net/http"
	"os"

	"catnap.dev/catnap/internal/apikey"
)

// TokenSecret is the Secret in the operator's namespace whose entry TokenKey a scraper sends.
const (
	TokenSecret = "catnap-metrics-token"
	TokenKey    = "token"
)

// Access says who may read metrics, which name every namespace's models. Its zero value admits nobody.
type Access struct {
	// TokenFile is read at each scrape, so a new token needs no restart.
	TokenFile string
	Anonymous bool
}

// Guard passes on the scrapes that have access.
func (a Access) Guard(next http.Handler) http.Handler {
	if a.Anonymous {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		stored, err := os.ReadFile(a.TokenFile)
		switch token := apikey.Trim(string(stored)); {
		case err != nil || token == "":
			http.Error(w, "This pod has no token to check yours with. --metrics-token-file must name the entry "+TokenKey+" of the Secret "+TokenSecret+".",
				http.StatusServiceUnavailable)
		case subtle.ConstantTimeCompare([]byte(apikey.Bearer(r.Header)), []byte(token)) != 1:
			w.Header().Set("WWW-Authenticate", "Bearer")
			http.Error(w, "Send the entry "+TokenKey+" of the Secret "+TokenSecret+" as a bearer token.", http.StatusUnauthorized)
		default:
			next.ServeHTTP(w, r)
		}
	})
}
