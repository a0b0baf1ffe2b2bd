package engine

import (
	"net/http"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
)

// realtime transcribes over a WebSocket. It ignores the audio, and answers each commit that is not final.
func (s *server) realtime(w http.ResponseWriter, r *request) error {
	socket, err := websocket.Accept(w, r.Request, &websocket.AcceptOptions{InsecureSkipVerify: true})
	if err != nil {
		return nil // Accept has answered.
	}
	defer socket.CloseNow()
	socket.SetReadLimit(16 << 20)
	ctx := r.Context()
	// The next read tells of a client that has left.
	send := func(event object) { _ = wsjson.Write(ctx, socket, event) }
	send(object{"type": "session.created"})
	for {
		var event struct {
			Type  string
			Final bool
		}
		if wsjson.Read(ctx, socket, &event) != nil {
			return nil // The client has left.
		}
		if event.Type != "input_audio_buffer.commit" || event.Final {
			continue
		}
		r.job = s.admit(ctx, s.describe(r), nil, r.adapter)
		all, err := s.generateWhole(r)
		if r.job.end(err); err != nil {
			send(object{"type": "error", "error": err.Error()})
		} else {
			send(object{"type": "transcription.done", "text": all.text()})
		}
	}
}
