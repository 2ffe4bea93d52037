package toolcenter

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/parley/parley/internal/base/text"
)

// actions maps the many verbs for each of the few things that tools do to one term.
var actions = func() map[string]string {
	actions := map[string]string{}
	for action, verbs := range map[string]string{
		"+create": "create add new make insert submit 创建 新建 新增 添加 增加 提交 建 加",
		"+delete": "delete del remove cancel erase drop 删除 移除 取消 删",
		"+update": "update patch edit change modify rename 更新 修改 编辑 改",
		"+get":    "get list show read see view fetch obtain retrieve 获取 查看 列出 读取 看 查",
		"+search": "search find query look lookup 搜索 查找 搜 找",
	} {
		for _, term := range text.Terms(verbs) {
			actions[term] = action
		}
	}
	return actions
}()

// searchTerms weighs a text's terms. Single characters count a little, since
// many Chinese words are just one. A common verb counts mostly as its action.
func searchTerms(s string, add func(term string, weight float64)) {
	const character, action, verb = 0.3, 0.7, 0.5
	terms := text.Terms(s)
	words := len(terms)
	for _, term := range terms {
		if pair := []rune(term); len(pair) == 2 && text.IsCJK(pair[0]) {
			terms = append(terms, string(pair[0]), string(pair[1]))
		}
	}
	for i, term := range terms {
		weight := 1.0
		if i >= words {
			weight = character
		}
		if meaning, ok := actions[term]; ok {
			add(meaning, action)
			weight *= verb
		}
		add(term, weight)
	}
}

// A document is a tool's terms, weighted by where they stand.
type document struct {
	weights map[string]float64
	length  float64
	name    []string
}

func newDocument(t *Tool) document {
	_, own, _ := strings.Cut(t.Name, "__")
	d := document{weights: map[string]float64{}, name: slices.Compact(slices.Sorted(slices.Values(text.Terms(cmp.Or(own, t.Name)))))}
	add := func(s string, weight float64) {
		searchTerms(s, func(term string, share float64) {
			d.weights[term] += weight
			d.length += weight * share
		})
	}
	add(t.Name, 2)
	add(text.Head(t.Description, 100), 1)
	add(text.Head(t.Description, 600), 0.5)
	return d
}

// covered returns the share of the name's words that a query has. It puts
// get_user before get_user_mailbox_rule for "get a user".
func (d document) covered(query map[string]float64) (share float64) {
	for _, term := range d.name {
		if query[term] > 0 || query[actions[term]] > 0 {
			share += 1 / float64(len(d.name))
		}
	}
	return share
}

// search returns the stubs that best match a query in plain words, by BM25.
func (c *Center) search(caller Caller, query string, limit int) []*Tool {
	asked := map[string]float64{}
	searchTerms(text.Head(query, 1000), func(term string, weight float64) { asked[term] = max(asked[term], weight) })
	terms := slices.Sorted(maps.Keys(asked))
	if len(terms) == 0 {
		return nil
	}
	type hit struct {
		*entry
		score float64
	}
	var hits []hit
	var totalLength float64
	frequency := make([]float64, len(terms))
	c.each(caller, everyName, func(e *entry) {
		if e.Listing != Stub {
			return
		}
		hits = append(hits, hit{entry: e})
		totalLength += e.document().length
		for i, term := range terms {
			frequency[i] += min(1, math.Ceil(e.document().weights[term]))
		}
	})
	const saturation, lengthBias = 1.2, 0.75
	n := float64(len(hits))
	for h := range hits {
		d := hits[h].document()
		norm := saturation * (1 - lengthBias + lengthBias*d.length*n/totalLength)
		if !slices.ContainsFunc(terms, func(term string) bool { return term[0] != '+' && d.weights[term] > 0 }) {
			continue // the same action on something else
		}
		for i, term := range terms {
			w := d.weights[term]
			hits[h].score += asked[term] * math.Log(1+(n-frequency[i]+0.5)/(frequency[i]+0.5)) * w / (w + norm)
		}
		hits[h].score *= 1 + d.covered(asked)
	}
	slices.SortStableFunc(hits, func(a, b hit) int { return cmp.Compare(b.score, a.score) })
	var found []*Tool
	for _, h := range hits[:min(limit, len(hits))] {
		if h.score > 0 {
			found = append(found, &h.Tool)
		}
	}
	return found
}
