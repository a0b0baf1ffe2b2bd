package dataset

import (
	"encoding/json"
	"testing"

	. "github.com/onsi/gomega"

	"catnap.dev/catnap/api/v1alpha1"
)

const (
	completions, chat, embeddings = v1alpha1.RouteCompletions, v1alpha1.RouteChat, v1alpha1.RouteEmbeddings

	asked       = `[{"role":"user","content":"#Why?"}]`
	askedInRole = `[{"role":"system","content":"#Be brief."},{"role":"user","content":"Why?"}]`
)

// shapes each hold one record. sent is its prompt on the route that suits it, behind the tag #.
var shapes = map[string]struct {
	text   string
	route  v1alpha1.Route
	sent   string
	tokens int
}{
	"vLLM's custom":        {`{"prompt": "Why?", "output_tokens": 8.0, "prompt_id": 1}`, completions, `"#Why?"`, 8},
	"GuideLLM's":           {`{"prefix": "Be brief.", "text": "Why?", "output_tokens_count": 8}`, completions, `"#Be brief.\n\nWhy?"`, 8},
	"GuideLLM's, numbered": {`{"prompt_0": "Why?", "output_tokens_count_0": 8}`, completions, `"#Why?"`, 8},
	"LongBench":            {`{"input": "Why?", "context": "Cats nap.", "answers": ["So."]}`, completions, `"#Why?\n\nCats nap."`, 0},
	"a question":           {`{"question": "Why?", "context": "Cats nap.", "answer": "So."}`, completions, `"#Why?\n\nCats nap."`, 0},
	"an array":             {`[{"prompt": "Why?", "maxTokens": "8"}]`, completions, `"#Why?"`, 8},
	"a wrapped array":      {`{"version": "1", "data": [{"prompt": "Why?", "output_tokens": 8}]}`, completions, `"#Why?"`, 8},
	"a list of inputs":     {`{"input": ["Why?", "So."]}`, embeddings, `["#Why?","#So."]`, 0},
	"indented":             {"{\n  \"prompt\": \"Why?\"\n}\n", completions, `"#Why?"`, 0},
	"messages":             {`{"messages": [{"role": "user", "content": "Why?"}]}`, chat, asked, 0},
	"messages, answered": {
		`{"messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Why?"}, {"role": "assistant", "content": "So."}]}`, chat, askedInRole, 0,
	},
	"messages as a prompt": {`{"prompt": [{"role": "user", "content": [{"type": "text", "text": "Why?"}]}]}`, chat, asked, 0},
	"messages with an image": {
		`{"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}, {"type": "text", "text": "Why?"}]}]}`, chat,
		`[{"role":"user","content":[{"type":"text","text":"#"},{"type":"image_url","image_url":{"url":"data:,"}},{"type":"text","text":"Why?"}]}]`, 0,
	},
	"messages with a tool's result": {
		`{"messages": [{"role": "user", "content": "Why?"}, {"role": "assistant", "tool_calls": [{"id": "1"}]}, {"role": "tool", "tool_call_id": "1", "content": "So."}]}`, chat,
		`[{"role":"user","content":"#Why?"},{"role":"assistant","content":"","tool_calls":[{"id":"1"}]},{"role":"tool","content":"So.","tool_call_id":"1"}]`, 0,
	},
	"conversations":          {`{"system": "Be brief.", "conversations": [{"from": "human", "value": "Why?"}, {"from": "gpt", "value": "So."}]}`, chat, askedInRole, 0},
	"turns":                  {`{"question_id": 81, "category": "cats", "turns": ["Why?", "And then?"]}`, chat, asked, 0},
	"turns as objects":       {`{"turns": [{"content": "Why?"}, {"content": "And then?"}, {"content": "And now?"}]}`, chat, asked, 0},
	"Alpaca":                 {`[{"instruction": "Why?", "input": "", "output": "So."}]`, chat, asked, 0},
	"Alpaca with input":      {`{"instruction": "Why?", "input": "Cats nap."}`, chat, `[{"role":"user","content":"#Why?\n\nCats nap."}]`, 0},
	"a batch of chats":       {`{"custom_id": "1", "url": "/v1/chat/completions", "body": {"model": "m", "messages": [{"role": "user", "content": "Why?"}], "max_tokens": 8}}`, chat, asked, 8},
	"a batch of prompts":     {`{"url": "/v1/completions", "body": {"prompt": "Why?"}}`, completions, `"#Why?"`, 0},
	"a batch of inputs":      {`{"url": "/v1/embeddings", "body": {"input": ["Why?", "So."]}}`, embeddings, `["#Why?","#So."]`, 0},
	"a batch to respond":     {`{"url": "/v1/responses", "body": {"input": "Why?", "max_output_tokens": 8}}`, chat, asked, 8},
	"a batch that instructs": {`{"url": "/v1/responses", "body": {"instructions": "Be brief.", "input": "Why?"}}`, chat, askedInRole, 0},
	"Alpaca in the plural":   {`{"instructions": "Why?", "input": "Cats nap."}`, chat, `[{"role":"user","content":"#Why?\n\nCats nap."}]`, 0},
	"messages as text":       {`{"messages": "\n[{\"role\": \"user\", \"content\": \"Why?\"}]"}`, chat, asked, 0},
	"CSV with semicolons":    {"sep=;\n;\nid;Prompt;Output tokens;\n1;Why, cat?;8;\n;;;\n", completions, `"#Why, cat?"`, 8},
	"CSV with spaces":        {"id, prompt\n1, \"Why, cat?\"\n", completions, `"#Why, cat?"`, 0},
	"CSV of messages":        {"id\tmessages\n1\t\"[{\"\"role\"\": \"\"user\"\", \"\"content\"\": \"\"Why?\"\"}]\"\n", chat, asked, 0},
}

func TestShapes(t *testing.T) {
	for name, c := range shapes {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			sample, err := file(t, anyShape, c.text).Sample(t.Context(), 1, 9)
			g.Expect(sample, err).To(And(HaveField("Route", c.route), HaveField("Warnings", BeEmpty()), HaveField("Records", ConsistOf(HaveField("OutputTokens", c.tokens)))))
			g.Expect(json.Marshal(sample.Records[0].Tagged(c.route, "#"))).To(MatchJSON(c.sent))
		})
	}
}

func TestShareGPTTakesThePersonsQuestion(t *testing.T) {
	const exchange = `{"from": "human", "value": "Why?"}, {"from": "gpt", "value": "So."}]}`
	sample, err := file(t, shareGPT, `
		{"conversations": [{"from": "system", "value": "Be brief."}, `+exchange+`
		{"conversations": [{"from": "gpt", "value": "Hello."}, `+exchange+`
		{"conversations": [{"from": "setting", "value": "A barn."}, `+exchange+`
		{"conversations": [{"from": "system", "value": "Be brief."}, {"from": "gpt", "value": "Hello."}]}
		{"conversations": []}`).Sample(t.Context(), 1, 9)
	want := Record{Prompt: "Why?", Answer: "So."}
	NewWithT(t).Expect(sample, err).To(Equal(Sample{Records: []Record{want, want, want}, Route: completions}))
}

func TestATraceGivesOnlyLengths(t *testing.T) {
	sample, err := file(t, anyShape, "Timestamp,Model,Request tokens,Response tokens\n5,m,472,18\n6,m,90,0\n").Sample(t.Context(), 1, 9)
	NewWithT(t).Expect(sample, err).To(And(
		HaveField("Records", ConsistOf(Record{InputTokens: 472, OutputTokens: 18})),
		HaveField("Warnings", ConsistOf(HaveSuffix("not read: Timestamp."), HaveSuffix("are left out (1).")))))
}

func TestWhatIsNotReadIsNamed(t *testing.T) {
	sample, err := file(t, anyShape, `
		{"prompt": "a", "Prompt": "b", "reply_tokens": 8, "id": 1, "tools": [], "what is a secret prompt for?": 1}
		{"prompt": "a", "prompt_1": "b", "messages": [{"content": "c"}], "output_tokens": 8, "max_tokens": 9}
		{"body": {"messages": [{"content": "a", "images": ["AA=="]}], "temperature": 0}}
		{"messages": [{"role": "system", "content": "a"}]}`).Sample(t.Context(), 1, 1)
	NewWithT(t).Expect(sample.Warnings, err).To(ConsistOf(
		"These columns of the dataset are not read: Prompt, images, max_tokens, messages, prompt_1, reply_tokens, temperature.",
		HaveSuffix("are left out (1)."), ContainSubstring("several routes")))
}

func TestWhatIsPassedOverIsWarnedOf(t *testing.T) {
	why := Record{Prompt: "Why?"}
	for _, c := range []struct {
		text    string
		records []Record
		warning string
	}{
		{`[{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Why?"}, {"role": "Assistant", "content": "So."}]`, []Record{why}, "are left out (2)."},
		{`{"prompt": "Why?", "max_tokens": 131072} {"prompt": "Why?", "completion_tokens": 0}`, []Record{why, why}, "from 1 to 32768 are not used (2)."},
		{`{"question": "Why?", "instances": [{"input": "Cats nap."}], "choice_A": "So.", "answer": "A"}`, []Record{why}, "not read: choice_A, instances."},
		{`{"body": {"model": "m", "stream": true, "prompt": "Why?", "best_of": 2, "reasoning": {"effort": "low"}}}`, []Record{why}, "not read: best_of, reasoning."},
		{`{"text": "Why?", "data": [{"prompt": "a"}]}`, []Record{why}, "not read: data."},
		{"question,text\nWhy?,\n,Why?\n", []Record{why, why}, "several columns: question, text."},
		{"TIMESTAMP,ContextTokens,GeneratedTokens\n1,472,18\n", []Record{{InputTokens: 472, OutputTokens: 18}}, "not read: TIMESTAMP."},
	} {
		sample, err := file(t, anyShape, c.text).Sample(t.Context(), 1, 9)
		NewWithT(t).Expect(sample, err).To(And(HaveField("Records", c.records), HaveField("Warnings", ConsistOf(HaveSuffix(c.warning)))))
	}
}
