package uring

import (
	"math/rand/v2"
	"testing"
)

func TestBacklogKeepsOrderAcrossPages(t *testing.T) {
	var b backlog
	var added, taken uint64
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		for range random.IntN(600) {
			*b.add() = sqe{userData: added}
			added++
		}
		for n := random.IntN(800); n > 0 && taken < added; n-- {
			if got := b.take().userData; got != taken {
				t.Fatalf("took request %d, want %d", got, taken)
			}
			taken++
		}
		if b.empty() != (taken == added) {
			t.Fatalf("empty is %t with %d requests left", b.empty(), added-taken)
		}
	}
}
