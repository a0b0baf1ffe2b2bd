package dataset

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"catnap.dev/catnap/internal/bench/openai"
)

const (
	roleSystem    = "system"
	roleUser      = "user"
	roleAssistant = "assistant"
	roleTool      = "tool"
)

// roles are OpenAI's names for those that datasets use.
var roles = map[string]string{
	"system": roleSystem, "developer": roleSystem, "user": roleUser, "human": roleUser, "tool": roleTool, "observation": roleTool,
	"assistant": roleAssistant, "gpt": roleAssistant, "chatgpt": roleAssistant, "bing": roleAssistant, "bard": roleAssistant,
	"model": roleAssistant, "bot": roleAssistant, "function_call": roleAssistant,
}

// roleOf returns "" for a name that is unknown.
func roleOf(name string) string { return roles[strings.ToLower(strings.TrimSpace(name))] }

// turn is a message in OpenAI's spelling, or in ShareGPT's.
type turn struct {
	Role, From     string
	Content, Value json.RawMessage
	// Images is where Ollama has them. They are not sent.
	Images     json.RawMessage
	ToolCalls  json.RawMessage `json:"tool_calls"`
	ToolCallID string          `json:"tool_call_id"`
}

func (t turn) isUsers() bool { return t.Role == roleUser }

// turns reads a list of turns, and gives each one of OpenAI's roles. A turn whose role is missing or unknown
// answers the one before it, or is a system turn if it comes before the user's first.
func (c column) turns() ([]turn, error) {
	list := c.value
	if text := ""; list[0] == '"' && json.Unmarshal(list, &text) == nil {
		list = []byte(text)
	}
	var turns []turn
	if json.Unmarshal(list, &turns) != nil {
		// In MT-Bench's shape, each turn is a question. The later ones need answers that the file lacks.
		var questions []json.RawMessage
		if !slices.Contains(conversationColumns, c.key) || json.Unmarshal(list, &questions) != nil || questions[0][0] != '"' {
			return nil, c.notTurns()
		}
		return []turn{{Role: roleUser, Content: questions[0]}}, nil
	}
	if c.key == "turns" && !slices.ContainsFunc(turns, func(t turn) bool { return t.Role+t.From != "" }) {
		turns = turns[:min(len(turns), 1)] // Arena-Hard's questions are objects.
	}
	for i, t := range turns {
		turns[i].Role = roleOf(cmp.Or(t.Role, t.From))
	}
	question := slices.IndexFunc(turns, turn.isUsers)
	for i := range turns {
		switch {
		case turns[i].Role != "":
		case i < question:
			turns[i].Role = roleSystem
		case i > 0 && turns[i-1].isUsers():
			turns[i].Role = roleAssistant
		default:
			turns[i].Role = roleUser
		}
	}
	return turns, nil
}

// content returns a turn's text. If the turn has more than text, such as an image, it returns all parts too.
func (t turn) content() (text string, parts []json.RawMessage, _ error) {
	value := t.Content
	if value == nil {
		value = t.Value
	}
	var typed []struct{ Type, Text string }
	switch {
	case value == nil && t.ToolCalls == nil:
		return "", nil, errors.New(`a turn lacks its "content" or "value"`)
	case value == nil || json.Unmarshal(value, &text) == nil:
		return text, nil, nil
	case json.Unmarshal(value, &typed) != nil || json.Unmarshal(value, &parts) != nil:
		return "", nil, errors.New(`a turn's "content" or "value" must be a string, or a list of parts`)
	}
	texts := make([]string, len(typed))
	for i, part := range typed {
		texts[i] = part.Text
	}
	if !slices.ContainsFunc(typed, func(part struct{ Type, Text string }) bool { return !strings.HasSuffix(part.Type, "text") }) {
		parts = nil
	}
	return joinTexts(texts...), parts, nil
}

// recordOf makes a request of a conversation, less its last answer. It returns an empty Record if the person
// asks nothing.
func recordOf(turns []turn) (Record, error) {
	for len(turns) > 0 && turns[len(turns)-1].Role == roleAssistant {
		turns = turns[:len(turns)-1]
	}
	messages, texts, asks := make([]openai.Message, len(turns)), make([]string, len(turns)), false
	for i, t := range turns {
		text, parts, err := t.content()
		if err != nil {
			return Record{}, err
		}
		messages[i], texts[i] = openai.Message{Role: t.Role, Content: text, ToolCallID: t.ToolCallID}, text
		if parts != nil {
			messages[i].Content = parts
		}
		if !isEmpty(t.ToolCalls) {
			messages[i].ToolCalls = t.ToolCalls
		}
		asks = asks || t.isUsers() && text != ""
	}
	if !asks {
		return Record{}, nil
	}
	return Record{Prompt: joinTexts(texts...), Messages: messages}, nil
}
