package engine

import (
	"net/http"
	"os"
	"slices"
)

func hasDevMode() bool { return os.Getenv("VLLM_SERVER_DEV_MODE") == "1" }

// addOptionalRoutes adds the routes that a flag or a variable turns on. Each gives a minimal answer.
func (s *server) addOptionalRoutes() {
	if s.opts.tokenizerInfo {
		s.routes["/tokenizer_info"] = get(constant(object{"tokenizer_class": "Simulated"}))
	}
	if s.opts.pooling {
		return
	}
	if os.Getenv("VLLM_ENABLE_COHERE_API") == "1" {
		s.routes["/cohere/v2/chat"] = infer(s.generateAs(cohereChatShape))
	}
	if s.opts.omni {
		s.routes["/v1/audio/speech"] = infer(s.speak)
		s.routes["/v1/audio/voices"] = get(constant(object{"voices": []string{"simulated"}}))
	}
	scaleOut := map[string]route{"/inference/v1/generate": infer(s.generateAs(s.tokenShape))}
	for _, path := range []string{
		"/v1/chat/completions/render", "/v1/completions/render", "/v1/messages/render", "/v1/responses/render",
		"/v1/chat/completions/derender", "/v1/completions/derender",
	} {
		scaleOut[path] = post(s.render)
	}
	for path, route := range scaleOut {
		if s.routes[path] = route; !s.opts.scaleOut {
			s.routes[path] = post(func(http.ResponseWriter, *request) error {
				return &apiError{Message: "Scale-out endpoints are disabled.", Type: "PermissionDeniedError", Code: http.StatusForbidden}
			})
		}
	}
}

func (s *server) render(w http.ResponseWriter, r *request) error {
	if err := s.decode(r, new(object)); err != nil {
		return err
	}
	return reply(w, object{"token_ids": s.tokenizer.encode(string(r.body))})
}

// speak answers with the model's text behind the first bytes of a WAV file.
func (s *server) speak(w http.ResponseWriter, r *request) error {
	if err := s.decode(r, new(object)); err != nil {
		return err
	}
	all, err := s.generateWhole(r)
	if err == nil {
		write(w, http.StatusOK, "audio/wav", []byte("RIFF"+all.text()))
	}
	return err
}

// markOrigin is the part of CORS that Catnap passes on. No preflight reaches an engine behind it.
func (s *server) markOrigin(w http.ResponseWriter, r *request) {
	w.Header().Set("Vary", "Origin")
	if origin := r.Header.Get("Origin"); slices.Contains(s.opts.origins, origin) {
		w.Header().Set("Access-Control-Allow-Origin", origin)
	}
}
