package knowledge

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/embedding"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/toolcenter"
)

const (
	maxResults = 6
	// A search costs much the same however large the handbook is. It looks up at most
	// maxTerms terms, and a term that perTerm passages have counts as common.
	maxTerms, perTerm = 18, 250
	// candidates is how many passages are read and ranked closely, and sketched how many vectors.
	candidates, sketched = 24, 100
)

// search returns the best of the passages that the caller's assistant has.
func (l *Library) search(ctx context.Context, c toolcenter.Caller, query string) ([]store.Passage, error) {
	chosen := l.choiceOf(c)
	byWords, err := l.byWords(ctx, chosen, text.QueryTerms(query, maxTerms))
	if err != nil {
		return nil, err
	}
	byMeaning, err := l.byMeaning(ctx, c, chosen, query)
	if err != nil {
		return nil, err
	}
	return l.passages(ctx, chosen, text.Fuse(maxResults, byWords, byMeaning))
}

// passages leaves out those that are gone, or not chosen.
func (l *Library) passages(ctx context.Context, chosen choice, ids []int64) (found []store.Passage, err error) {
	for _, id := range ids {
		p, err := l.options.Store.Passage(ctx, id)
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return nil, err
		}
		if err == nil && chosen.has(p.Path) {
			found = append(found, p)
		}
	}
	return found, nil
}

// byWords gathers candidates by the rarity of the terms that they have, and ranks those as BM25 does.
func (l *Library) byWords(ctx context.Context, chosen choice, terms []string) ([]int64, error) {
	rough, weights, err := l.gather(ctx, terms, chosen.placeTerms(l.listing().files))
	if err != nil {
		return nil, err
	}
	passages, err := l.passages(ctx, chosen, text.Best(rough, candidates))
	scores := map[int64]float64{}
	for _, p := range passages {
		counts := countTerms(p.Path, p)
		saturation := 0.6 + 0.6*float64(len(p.Text))/passageBytes
		for _, term := range terms {
			count := float64(counts[term])
			scores[p.ID] += weights[term] * count / (count + saturation)
		}
	}
	return text.Best(scores, candidates), err
}

// gather gives passages a rough score, and each term its weight.
func (l *Library) gather(ctx context.Context, terms, places []string) (scores map[int64]float64, weights map[string]float64, err error) {
	scores, weights = map[int64]float64{}, map[string]float64{}
	// credit raises the passages that have all of some terms, and returns how many it found.
	credit := func(limit int, share float64, terms ...string) int {
		if err != nil {
			return 0
		}
		var ids []int64
		ids, err = l.options.Store.PassagesWith(ctx, limit, terms, places)
		for _, id := range ids {
			scores[id] += share * rarity(len(ids))
		}
		return len(ids)
	}
	var present, common []string
	for _, term := range terms {
		found := credit(perTerm, 1, term)
		weights[term] = rarity(found)
		if found > 0 {
			present = append(present, term)
		}
		if found == perTerm {
			common = append(common, term)
		}
		if found > 1 {
			credit(perTerm, 0.5, prominent(term))
		}
	}
	// A common term's list is cut short, so a passage may stand out only by having it beside the others.
	if len(common) > 0 && len(present) > 1 {
		slices.SortStableFunc(present, func(a, b string) int { return cmp.Compare(weights[b], weights[a]) })
		together := present[:min(len(present), 6)]
		for len(together) > 1 {
			found := credit(candidates, float64(len(together)), together...)
			if found > 0 {
				break
			}
			together = together[:len(together)/2]
		}
	}
	return scores, weights, err
}

func rarity(passages int) float64 { return math.Log(1 + 2*perTerm/float64(1+passages)) }

// sketches are those of all passages, for one model and one edition of its vectors.
type sketches struct {
	model   string
	edition int64
	all     []sketch
}

type sketch struct {
	embedding.Sketch
	id   int64
	path string
}

func (l *Library) byMeaning(ctx context.Context, c toolcenter.Caller, chosen choice, words string) ([]int64, error) {
	vectors := l.options.Store.PassageVectors()
	query, ok := l.options.Meaning.Query(ctx, c, words, vectors)
	if !ok {
		return nil, nil
	}
	all, err := l.sketchesOf(ctx, query.Model)
	if err != nil {
		return nil, err
	}
	var near []store.Embedded
	for _, id := range likest(all, query.Sketch(), chosen) {
		vector, err := vectors.Get(ctx, query.Model, id)
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return nil, err
		}
		near = append(near, vector)
	}
	return query.Nearest(near, maxResults), nil
}

// likest returns the chosen passages whose sketches are most like one.
func likest(all []sketch, to embedding.Sketch, chosen choice) []int64 {
	ids := make([]int64, 0, sketched+1)
	distances := make([]float64, 0, sketched+1) // rising
	for _, s := range all {
		distance := 1 - to.Likeness(s.Sketch)
		if len(ids) == sketched && distance >= distances[sketched-1] || !chosen.has(s.path) {
			continue
		}
		at, _ := slices.BinarySearch(distances, distance)
		kept := min(len(ids)+1, sketched)
		ids = slices.Insert(ids, at, s.id)[:kept]
		distances = slices.Insert(distances, at, distance)[:kept]
	}
	return ids
}

// sketchesOf reads the vectors at the first search after they have changed.
func (l *Library) sketchesOf(ctx context.Context, model string) ([]sketch, error) {
	fresh := &sketches{model: model, edition: l.options.Meaning.Edition()}
	if kept := l.sketches.Load(); kept != nil && kept.model == model && kept.edition == fresh.edition {
		return kept.all, nil
	}
	for after := int64(0); ; {
		page, err := l.options.Store.PassageVectorsAfter(ctx, model, after, 1000)
		if err != nil {
			return nil, err
		}
		if len(page) == 0 {
			l.sketches.Store(fresh)
			return fresh.all, nil
		}
		for _, v := range page {
			fresh.all = append(fresh.all, sketch{embedding.Vector(v.Vector).Sketch(), v.ID, v.Path})
			after = v.ID
		}
	}
}
