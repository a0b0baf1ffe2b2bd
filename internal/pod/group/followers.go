package group

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"

	"catnap.dev/catnap/internal/pod/memory"
)

const readTimeout = 5 * time.Second

// Followers are the leader's ends of the connections for one run of the engine, in order of rank.
type Followers []*follower

// Start starts their engines, and calls lost for each that ends or cannot be reached.
func (all Followers) Start(lost func(error)) {
	for _, f := range all {
		context.AfterFunc(f.ctx, func() { lost(f.loss()) })
		f.send(Request{})
	}
}

// StopEngines ends their engines. Each follower returns to the lobby once its processes are gone.
func (all Followers) StopEngines() {
	for _, f := range all {
		f.end()
	}
}

// Read returns a reading for each follower, which is empty if it did not answer in time.
func (all Followers) Read(purpose Purpose) []memory.Reading {
	readings := make([]memory.Reading, len(all))
	var asking sync.WaitGroup
	for i, f := range all {
		asking.Go(func() { readings[i] = f.read(purpose) })
	}
	asking.Wait()
	return readings
}

// StartErrors returns the error of each follower whose engine has ended or has logged one.
func (all Followers) StartErrors() (causes []string) {
	for i, reading := range all.Read(Whole) {
		if f := all[i]; f.ended.Load() != nil {
			causes = append(causes, f.loss().Error())
		} else if cause := reading.Log.StartCause; cause != "" {
			causes = append(causes, fmt.Sprintf("in follower %d, the engine failed before it served: %s", f.rank, cause))
		}
	}
	return causes
}

type follower struct {
	*conn[Request, Update]
	rank  int
	ended atomic.Pointer[string]
	seq   atomic.Int64
	// awaited holds a channel for the answer to each request that is out, by its Seq.
	awaited sync.Map
}

func newFollower(rank int, socket *websocket.Conn) *follower {
	return &follower{conn: newConn[Request, Update](socket), rank: rank}
}

func (f *follower) listen(leaving func()) {
	f.receive(func(update Update) {
		switch {
		case update.Reading != nil:
			if answer, found := f.awaited.LoadAndDelete(update.Seq); found {
				answer.(chan memory.Reading) <- *update.Reading
			}
		case update.Ended != "":
			f.ended.Store(&update.Ended)
			f.end()
		case update.Leaving:
			leaving()
		}
	})
}

func (f *follower) loss() error {
	cause := cmp.Or(f.ended.Load(), new("the supervisor has ended or cannot be reached"))
	return fmt.Errorf("in follower %d, %s", f.rank, *cause)
}

func (f *follower) read(purpose Purpose) memory.Reading {
	seq, answer := f.seq.Add(1), make(chan memory.Reading, 1)
	f.awaited.Store(seq, answer)
	defer f.awaited.Delete(seq)
	f.send(Request{Seq: seq, Purpose: purpose})
	select {
	case reading := <-answer:
		return reading
	case <-f.ctx.Done():
	case <-time.After(readTimeout):
	}
	return memory.Reading{}
}
