// Package money counts US dollars exactly, and knows what common models cost. It does no I/O.
package money

import (
	"encoding/json"
	"math"
	"strconv"
	"strings"
)

// An Amount is in billionths of a dollar, so that sums meet a cap exactly. In JSON it is in dollars.
type Amount int64

// Most is the largest figure, in dollars, that is taken from a file or a provider.
const Most = 1_000_000_000

// FromDollars rounds to the nearest amount, but never rounds a cost or a cap away.
func FromDollars(dollars float64) Amount {
	if dollars > 0 {
		return max(1, Amount(math.Round(min(dollars, Most)*1e9)))
	}
	return Amount(math.Round(dollars * 1e9))
}

// Dollars returns the amount as a number of dollars.
func (a Amount) Dollars() float64 { return float64(a) / 1e9 }

// String shows cents, and below a dollar as many more digits as tell something.
func (a Amount) String() string {
	digits := 2
	switch {
	case a > 0 && a < 1e5:
		digits = 9
	case a > 0 && a < 1e9:
		digits = 4
	}
	figure := strconv.FormatFloat(a.Dollars(), 'f', digits, 64)
	cents := len(figure) - digits + 2
	return "$" + figure[:cents] + strings.TrimRight(figure[cents:], "0")
}

// MarshalJSON implements [json.Marshaler].
func (a Amount) MarshalJSON() ([]byte, error) {
	return strconv.AppendFloat(nil, a.Dollars(), 'f', -1, 64), nil
}

// UnmarshalJSON implements [json.Unmarshaler].
func (a *Amount) UnmarshalJSON(data []byte) error {
	var dollars float64
	err := json.Unmarshal(data, &dollars)
	*a = FromDollars(dollars)
	return err
}

// Rates are in dollars per million tokens, and per minute of sound.
type Rates struct{ Input, CacheRead, CacheWrite, Output, Minute float64 }

// A Use is what one call took. Input includes both kinds of cached tokens, and Output reasoning.
type Use struct {
	Input, CacheRead, CacheWrite, Output int
	Seconds                              float64
}

// Cost prices a call.
func (r Rates) Cost(u Use) Amount {
	at := func(tokens int, rate float64) float64 { return float64(max(tokens, 0)) * rate / 1e6 }
	input := at(u.Input-u.CacheRead-u.CacheWrite, r.Input) + at(u.CacheRead, r.CacheRead) + at(u.CacheWrite, r.CacheWrite)
	return FromDollars(input + at(u.Output, r.Output) + max(u.Seconds, 0)*r.Minute/60)
}
