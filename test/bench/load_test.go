package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"catnap.dev/catnap/test/bench/engine/script"
)

func TestLoadCountsEveryAnswerThatIsNotWhole(t *testing.T) {
	g := NewWithT(t)
	var served atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if size, _ := io.Copy(io.Discard, r.Body); size != kibibyte {
			t.Errorf("the body has %d bytes", size)
		}
		answer := "whole"
		switch served.Add(1) {
		case 10:
			answer = "who"
		case 20:
			w.WriteHeader(http.StatusBadGateway)
		case 30:
			defer panic(http.ErrAbortHandler)
		}
		_, _ = io.WriteString(w, answer)
		w.(http.Flusher).Flush()
	}))
	defer server.Close()

	p := path{address: server.Listener.Addr().String(), model: "m"}
	got, err := p.drive(t.Context(), load{request: p.chat(script.Stream, kibibyte), want: "whole", count: 100, duration: time.Hour})
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect([]int64{got.whole, got.failed}).To(Equal([]int64{97, 3}))
}
