package dataset

import (
	"encoding/json"
	"slices"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/bench/openai"
)

// Record is one request.
type Record struct {
	// Prompt is all of the record's text. It is empty if the file gives only InputTokens.
	Prompt string
	// Messages is the prompt as a conversation, if the file gives turns or a system prompt.
	Messages []openai.Message
	// Inputs are the texts of a batch line that asks for several embeddings.
	Inputs []string
	// Answer is the turn after a ShareGPT prompt.
	Answer string
	// InputTokens and OutputTokens are 0 unless the file gives them.
	InputTokens, OutputTokens int
}

// Conversation returns the record as the messages of a chat.
func (r Record) Conversation() []openai.Message {
	if r.Messages != nil {
		return r.Messages
	}
	return []openai.Message{{Role: roleUser, Content: r.Prompt}}
}

// Tagged returns the record as the prompt of a request to a route, with a tag before its text.
func (r Record) Tagged(route v1alpha1.Route, tag string) any {
	switch {
	case route == v1alpha1.RouteChat:
		messages := slices.Clone(r.Conversation())
		switch content := messages[0].Content.(type) {
		case string:
			messages[0].Content = tag + content
		case []json.RawMessage:
			part, _ := json.Marshal(map[string]string{"type": "text", "text": tag}) // Strings always can be.
			messages[0].Content = append([]json.RawMessage{part}, content...)
		}
		return messages
	case route == v1alpha1.RouteEmbeddings && r.Inputs != nil:
		inputs := make([]string, len(r.Inputs))
		for i, input := range r.Inputs {
			inputs[i] = tag + input
		}
		return inputs
	}
	return tag + r.Prompt
}

// Size is about how many bytes a record holds.
func (r Record) Size() int {
	const overhead = 64
	size := len(r.Prompt) + len(r.Answer)
	for _, input := range r.Inputs {
		size += overhead + len(input)
	}
	for _, m := range r.Messages {
		text, _ := m.Content.(string)
		size += overhead + len(text) + len(m.ToolCalls) + len(m.ToolCallID)
		parts, _ := m.Content.([]json.RawMessage)
		for _, part := range parts {
			size += overhead + len(part)
		}
	}
	return size
}
