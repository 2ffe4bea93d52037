package text

import (
	"cmp"
	"slices"
	"strings"
)

// IndexTerms returns what a stored text is found by: its [Terms] whatever the
// letter case, and each Chinese character, since a word may be only one.
func IndexTerms(s string) []string {
	terms := Terms(strings.ToLower(s))
	for _, r := range s {
		if IsCJK(r) {
			terms = append(terms, string(r))
		}
	}
	return terms
}

// QueryTerms returns at most limit different terms to look for. A long
// message has its question at one end or the other, so its middle is left out.
func QueryTerms(query string, limit int) (terms []string) {
	for _, term := range Terms(strings.ToLower(Head(query, 1000) + " " + Tail(query, 1000))) {
		if !slices.Contains(terms, term) {
			terms = append(terms, term)
		}
	}
	if len(terms) > limit {
		terms = slices.Delete(terms, limit/2, len(terms)-limit/2)
	}
	return terms
}

// Best returns the ids with the highest scores, and of equal ones the highest id first.
func Best(scores map[int64]float64, limit int) []int64 {
	type scored struct {
		id    int64
		score float64
	}
	all := make([]scored, 0, len(scores))
	for id, score := range scores {
		all = append(all, scored{id, score})
	}
	slices.SortFunc(all, func(a, b scored) int { return cmp.Or(cmp.Compare(b.score, a.score), cmp.Compare(b.id, a.id)) })
	ids := make([]int64, min(limit, len(all)))
	for i := range ids {
		ids[i] = all[i].id
	}
	return ids
}

// Fuse merges rankings by reciprocal rank. The first of each stays near the top, whatever the others say.
func Fuse(limit int, rankings ...[]int64) []int64 {
	scores := map[int64]float64{}
	for _, ranking := range rankings {
		for place, id := range ranking {
			scores[id] += 1 / float64(place+1)
		}
	}
	return Best(scores, limit)
}
