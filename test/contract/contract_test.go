package contract

import "testing"

type check struct {
	name string
	run  func(*session)
}

// Real vLLM is slow to start, so checks share an engine. Each leaves it awake
// and idle, but for the last, which ends it.

func TestEngineInDevelopmentMode(t *testing.T) {
	start(t, "VLLM_SERVER_DEV_MODE=1", "VLLM_ENABLE_RESPONSES_API_STORE=1", `SIM_ENGINE={"promptTokenDelay":"2ms","tokenDelay":"10ms","resumeDelay":"500ms"}`).run(t, []check{
		{"reports its version and models", reportsVersionAndModels},
		{"lists its models as Catnap does for it", func(s *session) { listsAsCatnapDoes(s) }},
		{"tokenizes", tokenizes},
		{"completes", completes},
		{"gives log probabilities", givesLogprobs},
		{"streams completions", streamsCompletions},
		{"chats", chats},
		{"streams chat", streamsChat},
		{"stores a response under the id that it is given", storesResponses},
		{"runs, streams and cancels a response in the background", respondsInTheBackground},
		{"refuses bad requests", refusesBadRequests},
		{"counts requests in its metrics", countsRequests},
		{"aborts a request whose client left", abortsOnDisconnect},
		{"closes idle connections", closesIdleConnections},
		{"sleeps and wakes at level 1", sleepsAtLevel1},
		{"logs sizes", logsSizes},
		{"answers all but inference while asleep", answersWhileAsleep},
		{"counts tokens in every dialect while asleep", countsTokensWhileAsleep},
		{"ignores a repeated sleep or wake", ignoresRepeats},
		{"ignores a wake with a wrong tag", ignoresWrongTags},
		{"sleeps and wakes at level 2", sleepsAtLevel2},
		{"talks nonsense until its weights are reloaded", talksNonsenseWithoutReload},
		{"holds a request until it is fully awake", holdsRequestsWhileAsleep},
		{"cuts running requests short to sleep", abortsToSleep},
		{"resumes a paused stream whole, from both levels", resumesWhole},
		{"answers a later request once the paused ones have resumed", func(s *session) { resumesInOrder(s, 0) }},
		{"aborts and queues requests while paused", abortsAndQueuesWhilePaused},
		{"checks its core on request", checksItsCoreOnRequest},
		{"shows progress during a long prefill", showsALongPrefill},
		{"hides a stuck core from /health", hidesAStuckCoreFromHealth},
		{"refuses bad development calls", refusesBadDevelopmentCalls},
		{"ends when its core dies", endsWithItsCore},
	})
}

func TestEngineWithoutDevelopmentMode(t *testing.T) {
	startWith(t, []string{"--max-logprobs=0", `--allowed-origins=["https://a.example"]`}, []string{"VLLM_SERVER_DEV_MODE=0"}).run(t, []check{
		{"gives one log probability with --max-logprobs=0", givesTheChosenLogprob},
		{"stores no response", storesNoResponse},
		{"has no development routes", hasNoDevelopmentRoutes},
		{"refuses the routes that it lacks as Catnap does for it", lacksWhatCatnapFinds},
		{"marks its answers for an allowed origin", marksAnAllowedOrigin},
		{"has no routes for adapters", hasNoAdapterRoutes},
		{"leaves its core and its socket behind when killed", leavesThingsBehind},
	})
}
