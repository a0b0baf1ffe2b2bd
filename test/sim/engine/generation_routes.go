package engine

import "net/http"

// generationRoutes are those of a model that generates text. All but completions,
// chat and responses give a minimal answer, and never a stream. One simulated model serves
// them all, where a real one would either chat or transcribe.
func (s *server) generationRoutes() map[string]route {
	return map[string]route{
		"/v1/completions":            infer(s.complete),
		"/v1/chat/completions":       infer(s.chat),
		"/invocations":               infer(s.invoke),
		"/v1/chat/completions/batch": infer(s.generateAs(batchShape)),
		"/v1/responses":              infer(s.respond),
		"/v1/realtime":               get(s.realtime),
		"/v1/messages":               infer(s.generateAs(anthropicShape)),
		"/v1/decisions":              infer(s.poolAs(scoreShape)),
		"/v1/systemone":              infer(s.poolAs(scoreShape)),
		"/generative_scoring":        infer(s.poolAs(scoreShape)),
		"/v1/audio/transcriptions":   infer(s.transcribe),
		"/v1/audio/translations":     infer(s.transcribe),
		"/v1/messages/count_tokens":  post(s.countMessageTokens),
	}
}

// invoke picks the route by the fields of the body, as SageMaker's route does.
func (s *server) invoke(w http.ResponseWriter, r *request) error {
	var body object
	if err := s.decode(r, &body); err != nil {
		return err
	}
	if _, isChat := body["messages"]; isChat {
		return s.chat(w, r)
	}
	return s.complete(w, r)
}

func (s *server) generateAs(shape func(output) object) handler {
	return func(w http.ResponseWriter, r *request) error {
		if err := s.decode(r, new(object)); err != nil {
			return err
		}
		all, err := s.generateWhole(r)
		if err != nil {
			return err
		}
		answer := shape(all)
		answer["id"], answer["model"] = s.envelope(r, "", "").id, s.replyName(r)
		return reply(w, answer)
	}
}

func (s *server) generateWhole(r *request) (output, error) {
	g, err := s.plan(r, sampling{}, 1)
	if err != nil {
		return output{}, err
	}
	return g.collect()
}

func batchShape(o output) object {
	return object{"object": "chat.completion", "choices": []object{chatChoice(o)}}
}

func responseShape(o output) object {
	content := []object{{"type": "output_text", "text": o.text(), "annotations": []object{}}}
	return object{
		"object": "response", "status": "completed",
		"output": []object{{"type": "message", "role": "assistant", "status": "completed", "content": content}},
	}
}

func anthropicShape(o output) object {
	return object{"type": "message", "role": "assistant", "stop_reason": "end_turn", "content": []object{{"type": "text", "text": o.text()}}}
}

func cohereChatShape(o output) object {
	return object{"finish_reason": "COMPLETE", "message": message{Role: "assistant", Content: []object{{"type": "text", "text": o.text()}}}}
}

func (s *server) tokenShape(o output) object {
	return object{"choices": []object{{"index": 0, "token_ids": s.tokenizer.encode(o.text()), "finish_reason": o.finish}}}
}

func (s *server) transcribe(w http.ResponseWriter, r *request) error {
	if r.MultipartForm == nil || len(r.MultipartForm.File["file"]) == 0 {
		return malformedf("Field required: file")
	}
	if err := s.checkModel(r); err != nil {
		return err
	}
	all, err := s.generateWhole(r)
	if err != nil {
		return err
	}
	return reply(w, object{"text": all.text()})
}

func (s *server) countMessageTokens(w http.ResponseWriter, r *request) error {
	var body struct {
		Messages []message `json:"messages"`
	}
	if err := s.decode(r, &body); err != nil {
		return err
	}
	return reply(w, object{"input_tokens": countTokens(renderChat(body.Messages))})
}
