package dataset

import (
	"cmp"
	"container/heap"
	"math"
	"math/rand/v2"
	"slices"
)

// MaxSampleBytes bounds the text of a sample.
const MaxSampleBytes = 64 << 20

// shuffle gives each record a random rank, and keeps those of the lowest ranks that fit.
type shuffle struct {
	random *rand.PCG
	count  int
	bytes  int
	// cutoff is the lowest rank dropped so far. No higher rank is kept, or the byte limit would favour short
	// records.
	cutoff uint64
	kept   byRank
}

type ranked struct {
	Record
	rank uint64
}

func newShuffle(seed uint64, count int) *shuffle {
	return &shuffle{random: rand.NewPCG(seed, 0), count: count, cutoff: math.MaxUint64}
}

func (s *shuffle) offer(record Record) {
	rank := s.random.Uint64()
	if rank > s.cutoff {
		return
	}
	heap.Push(&s.kept, ranked{record, rank})
	s.bytes += record.Size()
	for len(s.kept) > s.count || s.bytes > MaxSampleBytes && len(s.kept) > 1 {
		dropped := heap.Pop(&s.kept).(ranked)
		s.bytes, s.cutoff = s.bytes-dropped.Size(), dropped.rank
	}
}

func (s *shuffle) records() []Record {
	slices.SortFunc(s.kept, func(a, b ranked) int { return cmp.Compare(a.rank, b.rank) })
	records := make([]Record, len(s.kept))
	for i, each := range s.kept {
		records[i] = each.Record
	}
	return records
}

// byRank is a heap with the highest rank on top.
type byRank []ranked

func (h byRank) Len() int           { return len(h) }
func (h byRank) Less(i, j int) bool { return h[i].rank > h[j].rank }
func (h byRank) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *byRank) Push(record any)   { *h = append(*h, record.(ranked)) }

func (h *byRank) Pop() any {
	last := len(*h) - 1
	record := (*h)[last]
	*h = slices.Delete(*h, last, last+1)
	return record
}
