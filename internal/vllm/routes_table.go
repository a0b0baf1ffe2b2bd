package vllm

import (
	"net/http"
	"slices"
)

const (
	get  = http.MethodGet
	post = http.MethodPost

	needsGenerator     = "a model that generates text"
	needsPooler        = "a pooling model with that task"
	needsSpeech        = "a speech-to-text model"
	needsRealtime      = "a realtime speech-to-text model, or vLLM-Omni"
	needsScaleOut      = "--enable-scale-out"
	needsCohere        = "VLLM_ENABLE_COHERE_API=1"
	needsCohereRender  = needsCohere + " and " + needsScaleOut
	needsTokenizerInfo = "--enable-tokenizer-info-endpoint"
	needsOmni          = "vLLM-Omni"
)

// routes decides every route of vLLM and vLLM-Omni.
var routes = slices.Concat(
	rows(Route{Kind: Inference, Method: post, Body: JSON}, "/v1/decisions", "/v1/systemone"),
	rows(Route{Kind: Inference, Method: post, Body: JSON, Needs: needsGenerator},
		"/v1/chat/completions", "/v1/chat/completions/batch", "/v1/completions", "/v1/responses", PathMessages, "/generative_scoring"),
	rows(Route{Kind: Inference, Method: post, Body: JSON, Needs: needsPooler},
		"/v1/embeddings", "/v2/embed", "/pooling", "/classify", "/score", "/v1/score", "/rerank", "/v1/rerank", "/v2/rerank"),
	rows(Route{Kind: Inference, Method: post, Body: Form, Needs: needsSpeech}, "/v1/audio/transcriptions", "/v1/audio/translations"),
	rows(Route{Kind: Inference, Method: post, Body: JSON, Needs: needsScaleOut}, "/inference/v1/generate"),
	rows(Route{Kind: Inference, Method: post, Body: JSON, Needs: needsCohere}, "/cohere/v2/chat"),
	rows(Route{Kind: Inference, Method: post, Body: JSON, Needs: needsOmni}, "/v1/audio/speech/batch", "/v1/images/generations"),
	rows(Route{Kind: Inference, Method: post, Body: JSON, Needs: needsOmni, StreamsBytes: true}, "/v1/audio/speech", "/v1/audio/generate"),
	rows(Route{Kind: Inference, Method: post, Body: Form, Needs: needsOmni}, "/v1/images/edits", "/v1/videos/sync"),

	rows(Route{Kind: Socket, Method: get, Needs: needsRealtime}, "/v1/realtime"),
	rows(Route{Kind: Socket, Method: get, Needs: needsOmni},
		"/v1/audio/speech/stream", "/v1/video/chat/stream", "/v1/realtime/video", "/v1/realtime/robot/openpi", "/v1/duplex"),

	rows(Route{Kind: Stored, Method: get}, "/v1/responses/{id}"),
	rows(Route{Kind: Stored, Method: post}, "/v1/responses/{id}/cancel"),

	rows(Route{Kind: FrontEnd, Method: post, Body: JSON}, "/tokenize", "/detokenize"),
	rows(Route{Kind: FrontEnd, Method: post, Body: JSON, Needs: needsGenerator}, "/v1/messages/count_tokens"),
	rows(Route{Kind: FrontEnd, Method: post, Body: JSON, Needs: needsScaleOut},
		"/v1/chat/completions/render", "/v1/completions/render", "/v1/messages/render", "/v1/responses/render",
		"/v1/chat/completions/derender", "/v1/completions/derender"),
	rows(Route{Kind: FrontEnd, Method: post, Body: JSON, Needs: needsCohereRender}, "/cohere/v2/chat/render"),
	rows(Route{Kind: FrontEnd, Method: get, Needs: needsTokenizerInfo}, "/tokenizer_info"),
	rows(Route{Kind: FrontEnd, Method: get, Needs: needsOmni}, "/v1/audio/voices"),

	rows(Route{Kind: Telemetry, Method: get}, PathMetrics, PathVersion, "/load", "/kv_event_sources"),
	// vLLM's /health_generate runs the model, which a probe must not wake.
	rows(Route{Kind: Health, Method: get}, PathHealth, "/health_generate", "/ping"),
	rows(Route{Kind: Health, Method: post}, "/ping"),
	rows(Route{Kind: Models, Method: get}, PathModels, PathModels+"/{id...}"),

	rows(Route{Kind: Withheld, Reason: "Catnap alone sleeps, pauses and wakes the engine; use kubectl catnap sleep and wake"},
		"/sleep", "/wake_up", "/is_sleeping", "/release_kv_cache_memory", "/pause", "/resume", "/is_paused",
		"/checkpoint/prepare", "/checkpoint/restore", "/checkpoint/status", "/v1/omni/sleep", "/v1/omni/wakeup"),
	rows(Route{Kind: Withheld, Reason: "an adapter would be in one replica only, until its next start; use spec.adapters"},
		"/v1/load_lora_adapter", "/v1/unload_lora_adapter", "/adapters", "/adapters/{id}"),
	rows(Route{Kind: Withheld, Reason: "changed weights would be in one replica only, until its next sleep or start"},
		"/init_weight_transfer_engine", "/shutdown_weight_transfer_engine", "/start_weight_update", "/start_draft_weight_update",
		"/update_weights", "/finish_weight_update", "/update_weight_version", "/weight_info", "/weight_checker", "/get_world_size"),
	rows(Route{Kind: Withheld, Reason: "Catnap alone sizes and restarts the engine; change the model's spec"},
		"/scale_elastic_ep", "/is_scaling_elastic_ep", "/v1/fault_tolerance/apply", "/v1/fault_tolerance/status"),
	rows(Route{Kind: Withheld, Reason: "it would end other callers' requests; close a request's connection to abort it"},
		"/abort_requests", "/inference/v1/abort_requests"),
	rows(Route{Kind: Withheld, Reason: "it keeps sessions in one replica, and a header can swap its model; use the task's own route"}, "/invocations"),
	rows(Route{Kind: Withheld, Reason: "it is for vLLM's developers, and gives a caller the engine's insides"},
		"/collective_rpc", "/server_info", "/reset_prefix_cache", "/reset_mm_cache", "/reset_encoder_cache", "/start_profile", "/stop_profile"),
	rows(Route{Kind: Withheld, Reason: "the engine's own manual lists routes that Catnap withholds"},
		"/docs", "/docs/oauth2-redirect", "/redoc", "/openapi.json", "/static/{id...}"),

	rows(Route{Kind: Unsupported, Reason: "a video job stays in one replica, which may sleep under it; use /v1/videos/sync"},
		"/v1/videos", "/v1/videos/{id}", "/v1/videos/{id}/content"),
	rows(Route{Kind: Unsupported, Method: post, Reason: reasonVoices}, "/v1/audio/voices"),
	rows(Route{Kind: Unsupported, Reason: reasonVoices}, "/v1/audio/voices/{id}"),
	rows(Route{Kind: Unsupported, Reason: "a session stays in one replica, which may sleep between its steps"},
		"/v1/realtime/sessions", "/v1/realtime/sessions/{id...}"),
)

const reasonVoices = `an uploaded voice stays in one replica, and ends with it; send "ref_audio" with each request`

// rows returns a route like the given one for each pattern.
func rows(like Route, patterns ...string) []Route {
	all := make([]Route, len(patterns))
	for i, pattern := range patterns {
		all[i] = like
		all[i].Pattern, all[i].Path = pattern, pattern
	}
	return all
}
