package engine

import (
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
	"sync"
)

// chatTemplateTokens is what the chat template adds to each message.
const chatTemplateTokens = 4

// tokenizer makes a token of each word, with the space before it. It learns its
// vocabulary from the text that it is given.
type tokenizer struct {
	words sync.Map // by token id
}

func splitWords(text string) []string {
	var words []string
	for text != "" {
		end := strings.IndexByte(text[1:], ' ') + 1
		if end == 0 {
			end = len(text)
		}
		words, text = append(words, text[:end]), text[end:]
	}
	return words
}

func (t *tokenizer) encode(text string) []int {
	words := splitWords(text)
	ids := make([]int, len(words))
	for i, word := range words {
		ids[i] = int(hash(word) % vocabularySize)
		t.words.Store(ids[i], word)
	}
	return ids
}

func (t *tokenizer) decode(ids []int) string {
	var text strings.Builder
	for _, id := range ids {
		if word, known := t.words.Load(id); known {
			text.WriteString(word.(string))
		} else {
			text.WriteString(placeholder(id))
		}
	}
	return text.String()
}

func placeholder(id int) string { return " t" + strconv.Itoa(id) }

// prompts is one prompt or several, each given as text or as token ids.
type prompts []string

func (p *prompts) UnmarshalJSON(data []byte) error {
	var text string
	if json.Unmarshal(data, &text) == nil {
		*p = prompts{text}
		return nil
	}
	var ids []int
	if json.Unmarshal(data, &ids) == nil {
		*p = prompts{new(tokenizer).decode(ids)}
		return nil
	}
	var several []prompts
	err := json.Unmarshal(data, &several)
	for _, each := range several {
		*p = append(*p, each...)
	}
	return err
}

func countTokens(texts ...string) int {
	count := 0
	for _, text := range texts {
		count += len(splitWords(text))
	}
	return count
}

type message struct {
	Role string `json:"role"`
	// Content is text, or a list of parts.
	Content any `json:"content"`
}

func renderChat(messages []message) string {
	var prompt strings.Builder
	for _, m := range messages {
		prompt.WriteString(strings.Repeat(" <|turn|>", chatTemplateTokens-1) + " " + m.Role)
		switch content := m.Content.(type) {
		case string:
			prompt.WriteString(" " + content)
		case []any:
			for _, part := range content {
				fields, _ := part.(object)
				text, _ := fields["text"].(string)
				prompt.WriteString(" " + text)
			}
		}
	}
	return prompt.String()
}

func (s *server) tokenize(w http.ResponseWriter, r *request) error {
	var body struct {
		Prompt   string    `json:"prompt"`
		Messages []message `json:"messages"`
	}
	if err := s.decode(r, &body); err != nil {
		return err
	}
	ids := s.tokenizer.encode(body.Prompt + renderChat(body.Messages))
	return reply(w, object{"count": len(ids), "max_model_len": s.opts.maxModelLen, "tokens": ids, "token_strs": nil})
}

func (s *server) detokenize(w http.ResponseWriter, r *request) error {
	var body struct {
		Tokens []int `json:"tokens"`
	}
	if err := s.decode(r, &body); err != nil {
		return err
	}
	return reply(w, object{"prompt": s.tokenizer.decode(body.Tokens)})
}
