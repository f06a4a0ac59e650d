package fifo

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestQueueAgreesWithASlice(t *testing.T) {
	var q Queue[int]
	var want []int
	random := rand.New(rand.NewPCG(1, 2))
	for i := range 20_000 {
		if len(want) == 0 || random.IntN(2) == 0 {
			q.Push(i)
			want = append(want, i)
		} else if got := q.Pop(); got == want[0] {
			want = want[1:]
		} else {
			t.Fatalf("popped %d, want %d", got, want[0])
		}
		if q.Len() != len(want) || !slices.Equal(q.Values(), want) {
			t.Fatalf("holds %v, want %v", q.Values(), want)
		}
	}
}

func TestQueueThatIsNeverEmptyStaysSmall(t *testing.T) {
	var q Queue[int]
	for i := range 100_000 {
		if q.Push(i); q.Len() > 10 {
			q.Pop()
		}
	}
	if cap(q.values) > 64 {
		t.Errorf("ten values take room for %d", cap(q.values))
	}
}

func TestQueueShrinksAfterABurst(t *testing.T) {
	var q Queue[int]
	for i := range 2 * maxKept {
		q.Push(i)
	}
	for q.Len() > 0 {
		q.Pop()
	}
	if cap(q.values) > maxKept {
		t.Errorf("an empty queue keeps room for %d", cap(q.values))
	}
}
