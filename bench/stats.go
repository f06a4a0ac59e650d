package main

import (
	"math"
	"slices"
)

// A sample holds one figure for each round in which it was measured.
type sample map[int]float64

// quantile interpolates between the nearest values. It is NaN for an empty sample.
func (s sample) quantile(q float64) float64 {
	if len(s) == 0 {
		return math.NaN()
	}
	sorted := make([]float64, 0, len(s))
	for _, v := range s {
		sorted = append(sorted, v)
	}
	slices.Sort(sorted)
	whole, fraction := math.Modf(q * float64(len(sorted)-1))
	low := sorted[int(whole)]
	high := sorted[min(int(whole)+1, len(sorted)-1)]
	return low + fraction*(high-low)
}

func (s sample) median() float64 { return s.quantile(0.5) }

// confidence returns the range in which the true median lies with a probability of
// about 95%, however the values are distributed: the number of them below it is binomial.
func (s sample) confidence() (low, high float64) {
	reach := min(1.96*0.5/math.Sqrt(float64(len(s))), 0.5)
	return s.quantile(0.5 - reach), s.quantile(0.5 + reach)
}

// paired combines the rounds that a and b share. Runs of one round lie close in
// time, so whatever slowed the machine then cancels out.
func paired(a, b sample, combine func(a, b float64) float64) sample {
	result := sample{}
	for round, x := range a {
		if y, ok := b[round]; ok {
			if v := combine(x, y); !math.IsNaN(v) && !math.IsInf(v, 0) {
				result[round] = v
			}
		}
	}
	return result
}

func ratios(a, b sample) sample {
	return paired(a, b, func(a, b float64) float64 { return a / b })
}
