package engine

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"maps"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
)

// responseStore is the front end's store of responses, which a sleep leaves alone.
type responseStore struct {
	mu   sync.Mutex
	byID map[string]*response
}

// A response's fields are guarded by its store's lock.
type response struct {
	body   object
	job    *job
	events []object
	// changed is closed and replaced with each event.
	changed chan struct{}
}

func storesResponses() bool { return os.Getenv("VLLM_ENABLE_RESPONSES_API_STORE") == "1" }

// storedRoute matches the routes that have a response's id in their path.
func (s *server) storedRoute(path string) (route, bool) {
	id, isStored := strings.CutPrefix(path, "/v1/responses/")
	if id, isCancel := strings.CutSuffix(id, "/cancel"); isCancel {
		return post(func(w http.ResponseWriter, _ *request) error { return s.responses.cancel(w, id) }), isStored
	}
	return get(func(w http.ResponseWriter, r *request) error { return s.responses.retrieve(w, r, id) }), isStored
}

func (s *server) respond(w http.ResponseWriter, r *request) error {
	var body struct {
		ID                 string  `json:"request_id"`
		Previous           *string `json:"previous_response_id"`
		MaxTokens          *int    `json:"max_output_tokens"`
		IgnoreEOS          bool    `json:"ignore_eos"`
		Store              *bool
		Background, Stream bool
	}
	if err := s.decode(r, &body); err != nil {
		return err
	}
	isStored := storesResponses() && (body.Store == nil || *body.Store)
	if body.Background && !isStored {
		return invalidf(http.StatusBadRequest, "background", "The background mode needs `store`, and VLLM_ENABLE_RESPONSES_API_STORE=1.")
	}
	if body.Previous != nil {
		if _, err := s.responses.find(*body.Previous); err != nil {
			return err
		}
	}
	g, err := s.plan(r, sampling{MaxTokens: body.MaxTokens, IgnoreEOS: body.IgnoreEOS}, 1)
	if err != nil {
		return err
	}
	id := cmp.Or(body.ID, "resp_"+strings.ToLower(rand.Text()[:16]))
	queued := object{"id": id, "object": "response", "model": s.replyName(r), "status": "queued", "previous_response_id": body.Previous}
	made := &response{body: queued, job: r.job, changed: make(chan struct{})}
	if isStored {
		s.responses.add(id, made)
	}
	if !body.Background && !body.Stream {
		if err := s.responses.generate(made, g); err != nil {
			return err
		}
		return reply(w, s.responses.read(made))
	}
	if r.outlivesHandler = true; body.Background {
		r.job.detach()
	}
	go s.responses.generate(made, g) //nolint:errcheck // As in vLLM, a failure leaves the response as it was.
	if body.Stream {
		return s.responses.stream(w, r, made, 0)
	}
	return reply(w, queued)
}

func invalidf(status int, param, format string, args ...any) error {
	return &apiError{Message: fmt.Sprintf(format, args...), Type: "invalid_request_error", Param: &param, Code: status}
}

func (s *responseStore) add(id string, made *response) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byID == nil {
		s.byID = map[string]*response{}
	}
	s.byID[id] = made
}

func (s *responseStore) find(id string) (*response, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if found := s.byID[id]; found != nil {
		return found, nil
	}
	return nil, invalidf(http.StatusNotFound, "response_id", "Response with id '%s' not found.", id)
}

func (s *responseStore) read(r *response) object {
	s.mu.Lock()
	defer s.mu.Unlock()
	return r.body
}

// update changes a response that has not ended, and reports whether it did. Bodies are replaced, so readers need no lock.
func (s *responseStore) update(r *response, changes object) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.body["status"] != "queued" {
		return false
	}
	r.body = maps.Clone(r.body)
	maps.Copy(r.body, changes)
	return true
}

func (s *responseStore) emit(r *response, event object) {
	s.mu.Lock()
	defer s.mu.Unlock()
	event["sequence_number"] = len(r.events)
	r.events = append(r.events, event)
	close(r.changed)
	r.changed = make(chan struct{})
}

func (s *responseStore) generate(r *response, g *generation) error {
	s.emit(r, object{"type": "response.created", "response": s.read(r)})
	var all output
	if err := g.run(func(next output) {
		all.tokens, all.finish = append(all.tokens, next.tokens...), next.finish
		s.emit(r, object{"type": "response.output_text.delta", "delta": next.text()})
	}); err != nil {
		return err
	}
	ended := responseShape(all)
	if ended["usage"] = (object{"input_tokens": g.promptTokens, "output_tokens": len(all.tokens)}); all.finish == finishLength {
		ended["status"] = "incomplete"
	}
	if s.update(r, ended) {
		s.emit(r, object{"type": fmt.Sprint("response.", ended["status"]), "response": s.read(r)})
	}
	return nil
}

// stream sends a response's events. As in vLLM, the stream of a cancelled response never ends.
func (s *responseStore) stream(w http.ResponseWriter, r *request, of *response, from int) error {
	for events := openStream(w); ; {
		s.mu.Lock()
		known, changed := of.events, of.changed
		s.mu.Unlock()
		for ; from < len(known); from++ {
			kind := known[from]["type"]
			_, _ = fmt.Fprintf(w, "event: %s\n", kind)
			if events.send(known[from]); kind == "response.completed" || kind == "response.incomplete" {
				return nil
			}
		}
		select {
		case <-changed:
		case <-r.Context().Done():
			return errClientLeft
		}
	}
}

func (s *responseStore) retrieve(w http.ResponseWriter, r *request, id string) error {
	found, err := s.find(id)
	if err != nil {
		return err
	}
	if r.URL.Query().Get("stream") != "true" {
		return reply(w, s.read(found))
	}
	after, err := strconv.Atoi(cmp.Or(r.URL.Query().Get("starting_after"), "-1"))
	if err != nil || after < -1 {
		return malformedf("starting_after must be a number")
	}
	return s.stream(w, r, found, after+1)
}

func (s *responseStore) cancel(w http.ResponseWriter, id string) error {
	found, err := s.find(id)
	if err != nil {
		return err
	}
	if !s.update(found, object{"status": "cancelled"}) {
		return invalidf(http.StatusBadRequest, "response_id", "The response has ended, and cannot be cancelled.")
	}
	found.job.cancel(errClientLeft)
	return reply(w, s.read(found))
}
