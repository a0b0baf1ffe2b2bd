package proxy

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	pt "catnap.dev/catnap/internal/proxy/proxytest"
)

// fill charges an account until it is full, and returns the charges.
func fill(b *budget, to account) (charges []*charge) {
	for {
		c := new(charge)
		if fits, _ := b.replace(c, charge{account: to, amount: 1}); !fits {
			return charges
		}
		charges = append(charges, c)
	}
}

func TestEachAccountLeavesRoomForTheNext(t *testing.T) {
	g := pt.Parallel(t)
	b := newBudget(1024)
	first, second := account{name: "a", hasKey: true}, account{name: "b", hasKey: true}
	shares := [][]*charge{fill(b, first), fill(b, second), fill(b, account{name: "c"})}
	g.Expect(shares).To(HaveExactElements(HaveLen(512), HaveLen(256), HaveLen(128)))

	fits, _ := b.replace(shares[0][0], charge{account: second, amount: 1})
	g.Expect(fits).To(BeFalse())
	g.Expect(shares[0][0].account).To(Equal(first), "a refused move must keep the old charge")
	for _, share := range shares {
		for _, c := range share {
			b.release(c)
		}
	}
	g.Expect(b).To(Equal(newBudget(1024)))
}

func TestCallersWithoutAKeyLeaveAQuarter(t *testing.T) {
	g := pt.Parallel(t)
	b := newBudget(1024)
	g.Expect(fill(b, account{name: "first"})).To(HaveLen(512))
	for name := range strings.SplitSeq("abcdefghijklmnop", "") {
		fill(b, account{name: name})
	}
	g.Expect(len(fill(b, account{name: "a", hasKey: true}))).To(BeNumerically(">=", 128))
}

func TestABufferFollowsWhatHasArrived(t *testing.T) {
	g := pt.Parallel(t)
	const limit = 64 << 20
	for _, announced := range []int64{-1, 1, firstBuffer + 1, 1<<20 + 1, 4<<20 + 100, limit} {
		for arrived := int64(0); arrived <= limit && (announced < 0 || arrived < announced); {
			size := nextBufferSize(arrived, announced, limit)
			g.Expect(size).To(And(BeNumerically(">", arrived), BeNumerically("<=", max(2*arrived, firstBuffer))))
			capacity := cap(*getBuffer(min(size, 2<<20)))
			g.Expect(capacity).To(And(BeNumerically(">=", min(size, 2<<20)), BeNumerically("<=", max(size+size/4, smallestBuffer))))
			arrived = int64(max(size, capacity))
		}
	}
}

func TestAnAnnouncedBodyTakesNoRoom(t *testing.T) {
	g := pt.Parallel(t)
	f := startFront(t, generousLimits(), serveOK)
	uploader := pt.Dial(t, f.address).Send(announce(64 << 20))
	g.Eventually(f.server.inPhase(received)).Should(Equal(1))
	g.Expect(f.heldBytes()).To(BeZero())

	uploader.Send(padded(200 << 10))
	g.Eventually(f.heldBytes).Should(BeEquivalentTo(256 << 10))
	g.Expect(uploader.CloseWrite()).To(Succeed())
	g.Expect(uploader.Answer()).To(pt.BeRefused(http.StatusBadRequest, "invalid_request", "ended too soon"))
	g.Expect(f.heldBytes()).To(BeZero())
}

func chargedThen(next func(*Exchange)) func(*Exchange) {
	return func(x *Exchange) {
		if err := x.ChargeTo("model"); err != nil {
			x.Fail(err)
		} else {
			next(x)
		}
	}
}

func TestABodyWaitsForRoomThatIsAboutToBeFree(t *testing.T) {
	g := pt.Parallel(t)
	const size = 2 * smallBody
	limits := generousLimits()
	limits.MaxBodyBytes, limits.MaxHeldBytes = size, 2*size
	f := startFront(t, limits, serveOK)
	uploader := pt.Dial(t, f.address).Send(announce(size) + padded(size-1))
	g.Eventually(f.heldBytes).Should(BeEquivalentTo(size))

	next := pt.Start(t.Context(), f.url, padded(size))
	g.Eventually(f.reader.slots.used).Should(BeEquivalentTo(2))
	g.Expect(pt.Post(t.Context(), f.url, padded(smallBody))).To(pt.BeServed("ok"), "a small body needs no room")
	g.Expect(uploader.Send(" ").Answer()).To(pt.BeServed("ok"))
	g.Expect(pt.Await(t, next)).To(pt.BeServed("ok"))
}

func TestRoomThatHeldBodiesFillIsNotWaitedFor(t *testing.T) {
	g := pt.Parallel(t)
	limits := generousLimits()
	limits.MaxBodyBytes, limits.MaxHeldBytes = smallBody, 2*smallBody
	hold, _ := holdThen(HoldOptions{Timeout: time.Hour}, nil)
	f := startFront(t, limits, chargedThen(hold))
	pt.Start(t.Context(), f.url, padded(smallBody))
	g.Eventually(f.heldBytes).Should(BeEquivalentTo(smallBody))

	refused := pt.Post(t.Context(), f.url, plainBody)
	g.Expect(refused).To(pt.BeRefused(http.StatusTooManyRequests, "too_many_held_bytes", "--max-held-bytes"))
	g.Expect(refused.Header.Get("Retry-After")).To(Equal("1"))
}

func TestALargeHeadCountsAsSeveralOpenRequests(t *testing.T) {
	g := pt.Parallel(t)
	limits := generousLimits()
	limits.MaxOpenRequests = minOpenRequests
	hold, release := holdThen(HoldOptions{Timeout: time.Hour}, serveOK)
	f := startFront(t, limits, chargedThen(hold))
	var held []<-chan pt.Answer
	for i := range 4 {
		held = append(held, pt.Start(t.Context(), f.url, plainBody, "Large: "+strings.Repeat("a", 60<<10)))
		g.Eventually(f.reader.slots.used).Should(BeEquivalentTo(8 * (i + 1)))
	}
	g.Expect(pt.Post(t.Context(), f.url, plainBody)).To(pt.BeRefused(http.StatusTooManyRequests, "too_many_open_requests", "--max-open-requests"))

	release()
	for _, answer := range held {
		g.Expect(pt.Await(t, answer)).To(pt.BeServed("ok"))
	}
	g.Eventually(f.reader.slots.used).Should(BeZero())
}

// startChain starts a gateway in front of a pod, whose upstream is an engine on a Unix socket.
func startChain(t *testing.T, limits Limits, engine *Upstream) (gateway, pod *front) {
	podReader := NewRequestReader(limits)
	podReader.PodUID = "uid"
	pod = startFrontWith(t, podReader, chargedThen(forwardTo(engine)))
	upstream := NewUpstream("the pod", "tcp", pod.address, time.Hour)
	upstream.PodUID = "uid"
	return startFrontWith(t, NewGatewayRequestReader(limits), chargedThen(forwardTo(upstream))), pod
}

func TestASlowEngineTakesMoreBodiesThanMayBeHeld(t *testing.T) {
	g := pt.Parallel(t)
	// These are the proportions of 80 bodies of 4 MiB to the default limit.
	const count, size = 80, 256 << 10
	limits := generousLimits()
	limits.MaxBodyBytes, limits.MaxHeldBytes = size, 128*size
	engine := startPeerOn(t, listen(t, "unix", filepath.Join(t.TempDir(), "s")))
	gateway, pod := startChain(t, limits, engine.upstream)
	for _, f := range []*front{gateway, pod} {
		var answers []<-chan pt.Answer
		for range count {
			answers = append(answers, pt.Start(t.Context(), f.url, padded(size)))
		}
		var calls []*call
		for range count {
			calls = append(calls, engine.next(t))
		}
		g.Eventually(gateway.heldBytes).Should(BeZero())
		g.Eventually(pod.heldBytes).Should(BeZero())
		for _, call := range calls {
			call.say(okAnswer)
		}
		for _, answer := range answers {
			g.Expect(pt.Await(t, answer)).To(pt.BeServed("ok"))
		}
	}
}

func TestABodyIsKeptUntilTheEngineHasReadAllOfIt(t *testing.T) {
	g := pt.Parallel(t)
	listener := listen(t, "unix", filepath.Join(t.TempDir(), "s"))
	gateway, pod := startChain(t, generousLimits(), NewUpstream("the engine", "unix", listener.Addr().String(), time.Hour))
	// It fits in the socket's buffer, so sending it succeeds.
	answer := pt.Start(t.Context(), gateway.url, padded(2*keptBody))
	engine, err := listener.Accept()
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(io.CopyN(io.Discard, engine, keptBody)).Error().NotTo(HaveOccurred())
	g.Consistently(func() int64 { return min(gateway.heldBytes(), pod.heldBytes()) }).ShouldNot(BeZero())
	g.Expect(engine.Close()).To(Succeed())
	g.Expect(pt.Await(t, answer)).To(pt.BeRefused(http.StatusServiceUnavailable, "undelivered"))
}

func TestARequestWhoseBodyIsGoneIsNeverSentAgain(t *testing.T) {
	g := pt.Parallel(t)
	engine := startPeerOn(t, listen(t, "unix", filepath.Join(t.TempDir(), "s")))
	gateway, _ := startChain(t, generousLimits(), engine.upstream)
	answer := pt.Start(t.Context(), gateway.url, padded(2*keptBody))
	call := engine.next(t)
	g.Eventually(gateway.heldBytes).Should(BeZero())
	call.hangUp()
	g.Expect(pt.Await(t, answer)).To(pt.BeRefused(http.StatusBadGateway, "connection_lost", "the engine"))
	g.Expect(engine.dialled.Load()).To(BeEquivalentTo(1))
}

func TestABodyThatIsPassedOnIsFreedBeforeItsAnswer(t *testing.T) {
	g, listener := pt.Parallel(t), listen(t, "tcp", "127.0.0.1:0")
	sibling := startPeerOn(t, listener)
	pod := startFront(t, generousLimits(), func(x *Exchange) {
		if err := x.PassOn(listener.Addr().String()); err != nil {
			x.Fail(HomeRefusal(err))
		}
	})
	answer := pt.Start(t.Context(), pod.url, padded(2*smallBody))
	call := sibling.next(t)
	g.Expect(call.body).To(Equal(padded(2 * smallBody)))
	g.Eventually(pod.heldBytes).Should(BeZero())
	call.say(okAnswer)
	g.Expect(pt.Await(t, answer)).To(pt.BeServed("ok"))
}

func TestUploadsThatFillTheirShareTogetherAllEnd(t *testing.T) {
	g := pt.Parallel(t)
	// These are the proportions of 80 bodies of 4.5 MiB to the default limit.
	const count, size, opening = 80, 288 << 10, 200 << 10
	limits := generousLimits()
	limits.MaxBodyBytes, limits.MaxHeldBytes = 4<<20, 32<<20
	f := startFront(t, limits, serveOK)
	body, goOn, answers := padded(size), make(chan struct{}), make(chan pt.Answer, count)
	for range count {
		caller := pt.Dial(t, f.address)
		go func() {
			caller.Send(requestFor("POST "+chatPath, inChunks, chunk(body[:opening])))
			<-goOn
			answers <- caller.Send(chunk(body[opening:]) + lastChunk).Answer()
		}()
	}
	g.Eventually(f.reader.slots.used).Should(BeEquivalentTo(count))
	g.Eventually(f.heldBytes).Should(BeNumerically(">", 11<<20))
	close(goOn)
	for range count {
		g.Expect(pt.Await(t, answers)).To(pt.BeServed("ok"))
	}
	g.Eventually(f.heldBytes).Should(BeZero())
}

func TestGrowingBodiesNeverBlockEachOtherForGood(t *testing.T) {
	g := pt.Parallel(t)
	limits := DefaultLimits()
	for _, size := range []int64{4 << 20, 4<<20 + 100, limits.MaxBodyBytes} {
		for _, announced := range []int64{-1, size} {
			b, uploads := newBudget(limits.MaxHeldBytes), make([]*charge, 100)
			for i := range uploads {
				uploads[i] = new(charge)
			}
			// All grow in step, which is the worst order.
			for len(uploads) > 0 {
				moves := 0
				uploads = slices.DeleteFunc(uploads, func(c *charge) bool {
					if c.amount >= size {
						moves++
						b.release(c)
						return true
					}
					next := min(int64(nextBufferSize(c.amount, announced, limits.MaxBodyBytes)), limits.MaxBodyBytes)
					fits, fitsSoon := b.replace(c, charge{account: account{isUpload: true}, amount: next, mayGrow: next != announced})
					if fits {
						moves++
					} else if !fitsSoon {
						t.Fatalf("a body of %d bytes that announced %d was refused at %d", size, announced, c.amount)
					}
					return false
				})
				g.Expect(moves).NotTo(BeZero())
			}
			g.Expect(b).To(Equal(newBudget(limits.MaxHeldBytes)))
		}
	}
}

func TestCallersWhoLeaveAtAnyPointLeaveNothingBehind(t *testing.T) {
	g := pt.Parallel(t)
	engine := &http.Server{Handler: http.HandlerFunc(answerByPath), ReadHeaderTimeout: time.Hour}
	listener := listen(t, "unix", filepath.Join(t.TempDir(), "s"))
	go func() { _ = engine.Serve(listener) }()
	defer engine.Close()
	gateway, pod := startChain(t, generousLimits(), NewUpstream("the engine", "unix", listener.Addr().String(), time.Hour))
	var callers sync.WaitGroup
	for seed := range uint64(16) {
		random, stayer := rand.New(rand.NewPCG(seed, 0)), pt.Dial(t, gateway.address)
		callers.Go(func() {
			defer stayer.Close()
			for range 8 {
				body := fmt.Sprintf(`{"user":%q}`, strings.Repeat(strconv.FormatUint(seed, 16), random.IntN(3*smallBody)))
				request := []string{rawPost(body), requestFor("POST "+chatPath, inChunks, chunk(body)+lastChunk)}[random.IntN(2)]
				leaver := pt.Dial(t, gateway.address).Send(request[:min(random.IntN(2*len(request)), len(request))])
				_ = leaver.SetLinger(-random.IntN(2))
				_ = leaver.Close()
				if answer := stayer.Send(request).Answer(); answer.Body != body+"end" {
					t.Errorf("caller %d did not get its own body back: status %d, error %v", seed, answer.Status, answer.Err)
				}
			}
		})
	}
	callers.Wait()
	for _, f := range []*front{gateway, pod} {
		g.Expect(f.server.Shutdown(t.Context())).To(Succeed())
		g.Eventually(f.heldBytes).Should(BeZero())
		g.Eventually(f.reader.slots.used).Should(BeZero())
		f.server.mu.Lock()
		free := f.server.lobbyFree
		f.server.mu.Unlock()
		g.Expect(free).To(BeEquivalentTo(LobbyBytes))
	}
}
