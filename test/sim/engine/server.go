package engine

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"io"
	"maps"
	"mime"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

// forbiddenPaths are routes that nothing in a Catnap pod has reason to call.
var forbiddenPaths = []string{
	"/invocations", "/v1/fault_tolerance/apply", "/checkpoint/prepare", "/checkpoint/restore",
}

// server is vLLM's API server.
type server struct {
	*core
	routes    map[string]route
	tokenizer tokenizer
	responses responseStore
	// stuckMetrics is the metrics page for as long as the core is stuck.
	stuckMetrics atomic.Pointer[metricsPage]
}

type route struct {
	method string
	// inference routes make the engine compute, and their handlers get a job.
	inference bool
	handle    handler
}

// A handler that returns an error has written nothing.
type handler func(http.ResponseWriter, *request) error

func get(h handler) route   { return route{method: http.MethodGet, handle: h} }
func post(h handler) route  { return route{method: http.MethodPost, handle: h} }
func infer(h handler) route { return route{method: http.MethodPost, handle: h, inference: true} }

type request struct {
	*http.Request
	body  []byte
	model string
	// adapter is the one that model named on arrival, if any.
	adapter adapter
	job     *job
	// outlivesHandler means that the job ends itself, on another goroutine.
	outlivesHandler bool
}

func newServer(c *core) *server {
	s := &server{core: c}
	s.routes = map[string]route{
		"/health":     get(s.health),
		"/ping":       get(s.health),
		"/version":    get(constant(object{"version": c.version})),
		"/load":       get(constant(object{"server_load": 0})),
		"/metrics":    get(s.serveMetrics),
		"/v1/models":  get(s.listModels),
		"/tokenize":   post(s.tokenize),
		"/detokenize": post(s.detokenize),
	}
	if c.traits.hasHealthGenerate {
		s.routes["/health_generate"] = get(s.healthGenerate)
	}
	served, lacking := s.generationRoutes(), s.poolingRoutes()
	if c.opts.pooling {
		served, lacking = lacking, served
	}
	if c.traits.plainErrors {
		for name := range lacking {
			s.routes[name] = post(constant(object{"error": badRequestf("The model does not support this API")}))
		}
	}
	maps.Copy(s.routes, served)
	s.addOptionalRoutes()
	if hasDevMode() {
		maps.Copy(s.routes, s.developmentRoutes())
	}
	if loadsAdapters() {
		maps.Copy(s.routes, s.adapterRoutes())
	}
	return s
}

func (s *server) ServeHTTP(w http.ResponseWriter, httpRequest *http.Request) {
	body, err := io.ReadAll(httpRequest.Body)
	if err != nil {
		return // the client left before it had asked anything
	}
	r := &request{Request: httpRequest, body: body}
	r.model = r.namedModel()
	r.adapter = s.adapters.find(r.model)
	event := s.describe(r)
	_, isAdapterRoute := s.adapterRoutes()[path.Clean(r.URL.Path)]
	if slices.Contains(forbiddenPaths, path.Clean(r.URL.Path)) || isAdapterRoute && (!loadsAdapters() || event.RequestID != "") {
		s.violation(event, "a forbidden route was reached")
	}

	route := s.route(r)
	if route.inference {
		r.job = s.admit(r.Context(), event, body, r.adapter)
	} else {
		s.record(event.as(KindRoute))
	}
	w.Header().Set("Server", "uvicorn")
	s.markOrigin(w, r)
	err = route.handle(w, r)
	if route.inference && !r.outlivesHandler {
		r.job.end(err)
	}
	if err != nil {
		s.replyError(w, err)
	}
}

// route matches paths exactly, where a ServeMux would tidy them and hide what arrived.
func (s *server) route(r *request) route {
	found, exists := s.routes[r.URL.Path]
	if !exists {
		found, exists = s.storedRoute(r.URL.Path)
	}
	switch {
	case !s.authorized(r):
		return route{handle: refuse(http.StatusUnauthorized, "error")}
	case !exists:
		return route{handle: refuse(http.StatusNotFound, "detail")}
	case found.method != r.Method:
		return route{handle: refuse(http.StatusMethodNotAllowed, "detail")}
	default:
		return found
	}
}

// authorized guards some prefixes only, as vLLM does.
func (s *server) authorized(r *request) bool {
	guarded := slices.ContainsFunc([]string{"/v1", "/v2", "/inference", "/cohere"}, func(prefix string) bool {
		return strings.HasPrefix(r.URL.Path, prefix)
	})
	key, _ := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	return !guarded || len(s.opts.apiKeys) == 0 || slices.Contains(s.opts.apiKeys, key)
}

func (s *server) describe(r *request) Event {
	event := Event{
		Method: r.Method, Path: r.URL.Path, Model: r.model, Trial: r.isTrial(),
		RequestID: r.Header.Get("X-Request-Id"), Authorization: r.Header.Get("Authorization")+r.Header.Get("X-Api-Key") != "",
	}
	if s.controlled() && len(r.body) > 0 {
		sum := sha256.Sum256(r.body)
		event.BodySHA256 = hex.EncodeToString(sum[:])
	}
	return event
}

func (r *request) isTrial() bool { return r.UserAgent() == trialUserAgent }

func (r *request) mediaType() string {
	mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	return mediaType
}

// namedModel leaves it to the handler to refuse a body that it cannot read.
func (r *request) namedModel() string {
	if r.mediaType() == "multipart/form-data" {
		r.Body = io.NopCloser(bytes.NewReader(r.body))
		_ = r.ParseMultipartForm(int64(len(r.body)))
		return r.PostFormValue("model")
	}
	var body struct {
		Model string `json:"model"`
	}
	_ = json.Unmarshal(r.body, &body)
	return body.Model
}

// decode reads a JSON request, and checks that its model is served here.
func (s *server) decode(r *request, into any) error {
	if r.mediaType() != "application/json" {
		return malformedf("Unsupported Media Type: Only 'application/json' is allowed")
	}
	if err := json.Unmarshal(r.body, into); err != nil {
		return malformedf("JSON decode error: %v", err)
	}
	return s.checkModel(r)
}

func (s *server) checkModel(r *request) error {
	if r.model == "" || slices.Contains(s.opts.servedNames, r.model) || r.adapter.Name != "" {
		return nil
	}
	return &apiError{Message: "The model `" + r.model + "` does not exist.", Type: "NotFoundError", Param: new("model"), Code: http.StatusNotFound}
}

// replyName is the model that an answer names: an alias gives way to the first served name.
func (s *server) replyName(r *request) string {
	if r.adapter.Name != "" {
		return r.model
	}
	return s.opts.servedNames[0]
}

func (s *server) health(w http.ResponseWriter, _ *request) error {
	switch dead := s.life.Err() != nil; {
	case dead && s.traits.plainErrors:
		w.WriteHeader(http.StatusInternalServerError)
	case dead || s.behaviour().Unhealthy:
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	return nil
}

func (s *server) listModels(w http.ResponseWriter, _ *request) error {
	opts := s.opts
	card := func(id, root string, parent, maxModelLen any) object {
		return object{
			"id": id, "object": "model", "created": time.Now().Unix(), "owned_by": "vllm",
			"root": root, "parent": parent, "max_model_len": maxModelLen, "permission": []object{{
				"id": "modelperm-simulated", "object": "model_permission", "created": time.Now().Unix(), "organization": "*", "group": nil,
				"allow_create_engine": false, "allow_sampling": true, "allow_logprobs": true, "allow_search_indices": false,
				"allow_view": true, "allow_fine_tuning": false, "is_blocking": false,
			}},
		}
	}
	var cards []object
	for _, name := range opts.servedNames {
		cards = append(cards, card(name, opts.model, nil, opts.maxModelLen))
	}
	for _, a := range s.adapters.list() {
		cards = append(cards, card(a.Name, a.Path, opts.servedNames[0], nil))
	}
	return reply(w, object{"object": "list", "data": cards})
}

func constant(body any) handler {
	return func(w http.ResponseWriter, _ *request) error { return reply(w, body) }
}

// refuse answers as the web framework does, which knows nothing of OpenAI's shape.
func refuse(status int, key string) handler {
	return func(w http.ResponseWriter, _ *request) error {
		return replyStatus(w, status, object{key: http.StatusText(status)})
	}
}
