package dataset

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/bench/openai"
)

// paragraphBreak joins the texts that are sent as one.
const paragraphBreak = "\n\n"

// batchRoutes are the routes for the URLs of an OpenAI batch file. A Responses request is sent as a chat.
var batchRoutes = map[string]v1alpha1.Route{
	v1alpha1.RouteCompletions.Path(): v1alpha1.RouteCompletions, v1alpha1.RouteChat.Path(): v1alpha1.RouteChat,
	v1alpha1.RouteEmbeddings.Path(): v1alpha1.RouteEmbeddings, "/v1/responses": v1alpha1.RouteChat,
}

// request reads a record of any shape. It returns an empty Record for one that is to be left out.
func (r *row) request() (Record, error) {
	if err := r.openBatchLine(); err != nil {
		return Record{}, err
	}
	prompt, ok := r.take(promptColumns...)
	if !ok && r.hasEmptyConversation() {
		return Record{}, nil
	} else if !ok {
		return r.lengthsOnly()
	}
	// Some files have a record for each turn.
	if role := roleOf(r.takeText("role", "from")); role != "" && role != roleUser && prompt.key != "prompt" {
		return Record{}, nil
	}
	r.source = prompt.key
	record, err := r.readPrompt(prompt)
	if err != nil || record.Prompt == "" {
		return Record{}, err
	}
	if system := r.takeText(systemColumns...); system != "" {
		record.Messages = slices.Insert(record.Conversation(), 0, openai.Message{Role: roleSystem, Content: system})
		record.Prompt = system + paragraphBreak + record.Prompt
	}
	// Only output_tokens must be usable. The other columns may come from a log, or give a whole context as the limit.
	_, strict := r.columns["outputtokens"]
	if record.OutputTokens, err = r.takeLength(outputLengthColumns, 1, MaxOutputTokens); err != nil && !strict {
		r.oddLength, err = true, nil
	}
	return record, err
}

// wrapped returns the records of a file that is one object with a list in "data", as GuideLLM takes, or else nil.
func (r *row) wrapped() (records []fields) {
	if slices.ContainsFunc(promptColumns, r.has) || json.Unmarshal(r.columns["data"].value, &records) != nil {
		return nil
	}
	return records
}

// openBatchLine replaces a line of an OpenAI batch file with the request in it.
func (r *row) openBatchLine() error {
	var body fields
	_ = json.Unmarshal(r.columns["body"].value, &body) // If that fails, it is no batch line.
	if body == nil {
		return nil
	}
	url := r.takeText("url")
	route, ok := batchRoutes["/v1/"+strings.TrimPrefix(strings.Trim(url, "/"), "v1/")]
	if !ok && url != "" {
		return errors.New(`"url" must be /v1/chat/completions, /v1/completions, /v1/embeddings or /v1/responses`)
	}
	*r = *newRow(body)
	if instructions, ok := r.take("instructions"); ok { // The system prompt of a Responses request
		r.columns["system"] = instructions
	}
	r.route, r.isBody = cmp.Or(route, r.route), true
	return nil
}

func (r *row) readPrompt(c column) (Record, error) {
	var texts []string
	text, isText := c.text()
	switch {
	case isText:
		instructs := strings.HasPrefix(c.key, "instruction")
		if instructs {
			r.route = v1alpha1.RouteChat
		}
		if instructs || strings.HasPrefix(c.key, "question") || c.key == "query" || c.key == "input" {
			text = joinTexts(text, r.takeText(detailColumns...))
		}
		return Record{Prompt: text}, nil
	case (r.route == v1alpha1.RouteEmbeddings || c.key == "input" && !r.isBody) && json.Unmarshal(c.value, &texts) == nil:
		r.route = v1alpha1.RouteEmbeddings
		return Record{Prompt: joinTexts(texts...), Inputs: texts}, nil
	}
	turns, err := c.turns()
	if err != nil {
		return Record{}, err
	}
	if r.route == v1alpha1.RouteCompletions {
		r.route = v1alpha1.RouteChat
	}
	if slices.ContainsFunc(turns, func(t turn) bool { return !isEmpty(t.Images) }) {
		r.columns["images"] = column{key: "images", name: "images"} // It stays unread, and so is named.
	}
	return recordOf(turns)
}

// lengthsOnly reads a record of a trace, which has no text. Traces give a failed request a length of 0.
func (r *row) lengthsOnly() (Record, error) {
	if !slices.ContainsFunc(inputLengthColumns, r.has) {
		return Record{}, errors.New(`"prompt" is missing or empty, and so are "messages", "conversations", "turns", "instruction", "question" and "text"`)
	}
	input, inputErr := r.takeLength(inputLengthColumns, 0, MaxInputTokens)
	columns := len(r.columns)
	output, outputErr := r.takeLength(outputLengthColumns, 0, MaxOutputTokens)
	if err := cmp.Or(inputErr, outputErr); err != nil || output == 0 && len(r.columns) < columns {
		return Record{}, err
	}
	return Record{InputTokens: input, OutputTokens: output}, nil
}

// exchange reads the person's first turn of a conversation, and the turn after it. It returns an empty Record if
// there is no such pair.
func (r *row) exchange() (Record, error) {
	c, ok := r.take(conversationColumns...)
	if !ok && r.hasEmptyConversation() {
		return Record{}, nil
	} else if !ok {
		return Record{}, errors.New(`"conversations" is missing; read a file of another shape with jsonLines, or --jsonl`)
	}
	turns, err := c.turns()
	at := slices.IndexFunc(turns, turn.isUsers)
	if err != nil || at < 0 || at == len(turns)-1 {
		return Record{}, err
	}
	question, _, questionErr := turns[at].content()
	answer, _, answerErr := turns[at+1].content()
	if err := cmp.Or(questionErr, answerErr); err != nil || len(question) > maxShareGPTPromptBytes {
		return Record{}, err
	}
	return Record{Prompt: question, Answer: answer}, nil
}

func (r *row) hasEmptyConversation() bool {
	return slices.ContainsFunc(r.empty, func(key string) bool { return slices.Contains(conversationColumns, key) })
}

// text returns a column's string, unless that is a list of turns in JSON, as in a cell of a CSV file.
func (c column) text() (text string, _ bool) {
	if json.Unmarshal(c.value, &text) != nil {
		return "", false
	}
	return text, !slices.Contains(conversationColumns, c.key) || strings.IndexAny(strings.TrimSpace(text), "[{") != 0
}

func (c column) notTurns() error {
	if slices.Contains(conversationColumns, c.key) {
		return fmt.Errorf(`%q must be a list of turns in JSON, such as [{"role": "user", "content": "…"}]`, c.label())
	}
	return fmt.Errorf("%q must be a string", c.label())
}

func joinTexts(texts ...string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(texts), func(text string) bool { return text == "" }), paragraphBreak)
}
