// Package fifo is a first-in, first-out queue that does not allocate in a steady state.
package fifo

// maxKept is the most entries that an empty queue keeps room for, so that a burst
// does not leave it large for ever.
const maxKept = 64 << 10

// A Queue holds values in order of arrival. The zero value is empty.
type Queue[T any] struct {
	values []T
	head   int
}

// Len returns the number of values in q.
func (q *Queue[T]) Len() int { return len(q.values) - q.head }

// Values returns the contents of q, oldest first. They are valid until q changes.
func (q *Queue[T]) Values() []T { return q.values[q.head:] }

// Push adds v at the back.
func (q *Queue[T]) Push(v T) {
	if len(q.values) == cap(q.values) && q.head > len(q.values)/2 {
		n := copy(q.values, q.Values())
		clear(q.values[n:])
		q.values, q.head = q.values[:n], 0
	}
	q.values = append(q.values, v)
}

// Pop removes and returns the oldest value. The queue must not be empty.
func (q *Queue[T]) Pop() T {
	var zero T
	v := q.values[q.head]
	q.values[q.head] = zero
	if q.head++; q.head == len(q.values) {
		if q.values, q.head = q.values[:0], 0; cap(q.values) > maxKept {
			q.values = nil
		}
	}
	return v
}
