package embedding

import (
	"math"
	"math/bits"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/store"
)

// unrelated is the cosine up to which two texts are taken to have nothing in common.
const unrelated = 0.1

// A Vector is a direction, with a signed byte for each dimension.
type Vector []byte

func quantise(values []float64) Vector {
	largest := math.SmallestNonzeroFloat64
	for _, value := range values {
		largest = max(largest, math.Abs(value))
	}
	v := make(Vector, len(values))
	for i, value := range values {
		v[i] = byte(int8(math.Round(value / largest * math.MaxInt8)))
	}
	return v
}

// cosine is 0 for vectors that cannot be compared.
func (v Vector) cosine(other Vector) float64 {
	if len(v) != len(other) {
		return 0
	}
	var product, ours, theirs int64
	for i := range v {
		a, b := int64(int8(v[i])), int64(int8(other[i]))
		product += a * b
		ours += a * a
		theirs += b * b
	}
	return float64(product) / math.Sqrt(max(1, float64(ours)*float64(theirs)))
}

// Nearest returns the ids of the candidates that are related to v, the closest first.
func (v Vector) Nearest(candidates []store.Embedded, limit int) []int64 {
	scores := map[int64]float64{}
	for _, c := range candidates {
		if cosine := v.cosine(c.Vector); cosine > unrelated {
			scores[c.ID] = cosine
		}
	}
	return text.Best(scores, limit)
}

// A Sketch has a bit for each dimension that is positive. It is small and quick
// enough to compare with a whole handbook's, and says which vectors are worth reading.
type Sketch []uint64

// Sketch returns the vector's sketch.
func (v Vector) Sketch() Sketch {
	s := make(Sketch, (len(v)+63)/64)
	for i, value := range v {
		if int8(value) > 0 {
			s[i/64] |= 1 << (i % 64)
		}
	}
	return s
}

// Likeness is the share of their set bits that two sketches have in common.
func (s Sketch) Likeness(other Sketch) float64 {
	if len(s) != len(other) {
		return 0
	}
	both, either := 0, 0
	for i := range s {
		both += bits.OnesCount64(s[i] & other[i])
		either += bits.OnesCount64(s[i] | other[i])
	}
	return float64(both) / float64(max(1, either))
}
