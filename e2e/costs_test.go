package e2e

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	modeltest "github.com/parley/parley/internal/fake/model"
)

// atADimeACall prices the main model so that each call costs ten cents.
func (w *world) atADimeACall() {
	w.mainModel()["price"] = obj{"input": 100, "output": 100}
	w.costing(modeltest.Echo)
}

type costRow struct {
	Key            string
	Cost           float64
	UnpricedTokens int
}

func (w *world) costs(by string) map[string]costRow {
	w.Helper()
	var rows []costRow
	w.must(json.Unmarshal([]byte(w.run("usage", "--json", "--by", by)), &rows))
	byKey := map[string]costRow{}
	for _, row := range rows {
		byKey[row.Key] = row
	}
	return byKey
}

func TestCostIsTheProvidersThenThePriceThenTheTables(t *testing.T) {
	w := newWorld(t)
	price := obj{"input": 10, "cachedInput": 1, "output": "$1000"}
	cases := []struct {
		name, provider, model string
		price, usage          obj
		want                  costRow
	}{
		{"router", "openrouter", "a/b", price, obj{"cost": 0.25}, costRow{Cost: 0.25}},
		{"free", "openrouter", "a/c", price, obj{"cost": 0}, costRow{}},
		{"ownKey", "openrouter", "a/d", nil, obj{"cost": 0.01, "is_byok": true, "cost_details": obj{"upstream_inference_cost": 0.2}}, costRow{Cost: 0.21}},
		{"ticks", "openai-responses", "grok", nil, obj{"cost_in_usd_ticks": 37756000}, costRow{Cost: 0.0037756}},
		{"odd", "openai", "odd", price, obj{"cost": obj{"credits": 3}}, costRow{Cost: 0.02}},
		{"negative", "openai", "negative", price, obj{"cost": -5}, costRow{Cost: 0.02}},
		{"priced", "openai", "gpt-4o", price, obj{"prompt_tokens_details": obj{"cached_tokens": 400}}, costRow{Cost: 0.0164}},
		{"written", "anthropic", "written", price, obj{"cache_creation_input_tokens": 2000}, costRow{Cost: 0.0405}},
		{"listed", "anthropic", "claude-haiku-4-5", nil, nil, costRow{Cost: 0.0006}},
		{"local", "ollama", "gpt-4o-mini", nil, nil, costRow{UnpricedTokens: 1010}},
		{"=1+1", "openai", "unheard-of", nil, nil, costRow{UnpricedTokens: 1010}},
	}
	usages := map[string]obj{}
	for _, c := range cases {
		m := modelAt(w.model, c.provider)
		m["model"], m["price"], m["contextTokens"] = c.model, c.price, 100_000
		w.agent["models"].(obj)[c.name], usages[c.model] = m, c.usage
	}
	w.model.Script(func(r modeltest.Request) modeltest.Reply {
		return modeltest.Reply{Text: "fine", InputTokens: 1000, Thought: 3, MoreUsage: usages[r.Model]}
	})
	client := w.start().asker("a", "member")
	for _, c := range cases {
		client.askWith(obj{"sessionId": c.model, "message": "/model " + c.name})
		client.askWith(obj{"sessionId": c.model, "message": "hi"})
	}
	w.agent["models"].(obj)["priced"].(obj)["price"] = obj{"input": 999, "output": 999}
	w.reconfigure("agent.json", w.agent)
	got := w.costs("model")
	for _, c := range cases {
		c.want.Key = c.name
		equal(w, c.name, got[c.name], c.want)
	}
	w.contains(client.ask("/usage"), "$0.25", "cost unknown")
	w.contains(w.run("usage"), "COST", "$0.5613 + unknown")
	sheet := w.run("usage", "--csv", "--by", "model")
	_, err := csv.NewReader(strings.NewReader(sheet)).ReadAll()
	w.must(err)
	w.contains(sheet, "\n'=1+1,,1,1000,0,10,,1010\n", "\nrouter,,1,1000,0,10,0.25,0\n")
	_, metrics := w.probeWeb("/metrics", w.token("watcher", "owner"))
	w.contains(metrics, `parley_cost_dollars_total{model="router"} 0.25`, `parley_unpriced_tokens_total{model="local"} 1010`)
	for _, role := range []string{"member", "guest"} {
		_, metrics = w.probeWeb("/metrics", w.token("a-"+role, role))
		w.contains(metrics, "parley_tokens_total")
		w.lacks(metrics, "parley_cost", "parley_unpriced")
	}
	w.contains(w.operatorVisit().get(200, "/usage?all"), "$0.25", "cost unknown", "Known cost")
	w.lacks(w.memberVisit("other").get(200, "/usage?all"), "$0.25")
}

func TestCostCapWarnsOnceInPrivateAndOutlastsARestart(t *testing.T) {
	onBothPlatforms(t, func(p platform) {
		p.configure(obj{"language": "en"})
		p.atADimeACall()
		p.agent["budgets"] = obj{"roles": obj{"member": obj{"dailyCost": 0.11, "monthlyCost": 9}}}
		p.telegram.Open(aMember)
		p.start()
		p.tell(aMember, theGroup, "one")
		p.see(aMember, "Your daily budget has reached 80%: $0.10 of $0.11")
		p.stop()
		p.start()
		p.contains(p.tell(aMember, 0, "two"), "echo: two")
		p.contains(p.tell(aMember, 0, "three"), "Your daily budget of $0.11 is used up")
		p.contains(p.tell(aMember, 0, "/usage"), "$0.20 of $0.11", "$0.20 of $9.00")
		equal(p.world, "warnings", strings.Count(p.transcript(aMember), "80%"), 1)
		p.lacks(p.transcript(theGroup), "$")
		p.contains(p.tell(anOwner, theGroup, "four"), "echo: four")
	})
}

func TestCostTotalStopsEveryoneAndWarnsOwnersOnce(t *testing.T) {
	w := newWorld(t)
	w.atADimeACall()
	w.agent["budgets"] = obj{"total": obj{"monthlyCost": 0.11}}
	owner, member := w.start().telegramChat(tgOwner), w.telegramChat(tgMember)
	owner.ask("/help")
	member.ask("one")
	owner.await("total monthly budget has reached 80%: $0.10 of $0.11")
	w.stop()
	w.start()
	member.ask("two")
	w.contains(member.ask("three"), "total monthly budget is used up")
	w.contains(owner.ask("four"), "total monthly budget of $0.11 is used up")
	w.contains(owner.ask("/usage"), "$0.20 of $0.11")
	w.contains(w.operatorVisit().get(200, "/usage"), "$0.20 of $0.11")
	w.lacks(member.ask("/usage")+w.memberVisit("m").get(200, "/usage")+w.asker("g", "guest").ask("/usage"), "$0.11")
	equal(w, "warnings", strings.Count(strings.Join(owner.heard(), ""), "80%"), 1)
	w.lacks(strings.Join(member.heard(), ""), "80%")
	equal(w, "calls", len(w.model.Requests()), 2)
}

func TestCostWarningsEndTheAnswerWhereThereIsNoChat(t *testing.T) {
	w := newWorld(t)
	w.atADimeACall()
	delete(w.connectors, "telegram")
	delete(w.connectors, "feishu")
	w.agent["budgets"] = obj{"tokens": obj{"ci": obj{"monthlyCost": 0.05}}, "total": obj{"dailyCost": 0.25}}
	ci := w.start().asker("ci", "member")
	w.contains(ci.ask("one"), "echo: one", "This token's monthly budget is used up: $0.10 of $0.05")
	refusal, _ := ci.call("askWithSession", obj{"message": "two"})
	w.contains(refusal, "This token's monthly budget of $0.05 is used up")
	w.contains(w.run("ask", "three"), "total daily budget has reached 80%")
	equal(w, "the next answer", w.run("ask", "four"), "echo: four")
}

func TestCostCapIsPassedByOneCallATurnAtMost(t *testing.T) {
	w := newWorld(t)
	w.atADimeACall()
	const turns = 6
	gate := make(chan struct{})
	w.costing(func(r modeltest.Request) modeltest.Reply {
		<-gate
		return callOf("read_file", fmt.Sprintf(`{"path":"%d"}`, len(r.Results())))
	})
	w.agent["budgets"] = obj{"people": obj{"a": obj{"dailyCost": 0.1}}}
	client := w.start().asker("a", "member")
	var answers []<-chan string
	for i := range turns {
		answers = append(answers, client.askLater(obj{"sessionId": fmt.Sprint(i), "message": "dig"}))
	}
	w.awaitRequests(turns)
	close(gate)
	for _, answer := range answers {
		w.contains(<-answer, "used up")
	}
	equal(w, "calls", len(w.model.Requests()), turns)
}

func TestCostCapCallsNothingThatHasNoPrice(t *testing.T) {
	w := newWorld(t)
	w.embedWith("small")
	w.agent["transcription"] = obj{"baseUrl": w.model.URL + "/v1", "apiKey": modeltest.Key}
	w.agent["budgets"] = obj{"roles": obj{"member": obj{"dailyCost": 5}}}
	member := w.start().telegramChat(tgMember)
	w.contains(member.ask("hi"), "main", "has no known price")
	equal(w, "calls", len(w.model.Requests()), 0)
	equal(w, "an answer under no cap", w.telegramChat(tgOwner).ask("hi"), "echo: hi")
	for _, report := range []string{w.says("doctor"), w.says("status"), w.log.String()} {
		w.contains(report, "model main has no known price", "embeddings has no known price", "transcription has no known price")
	}
	for _, report := range []string{w.run("status"), w.operatorVisit().get(200, "/")} {
		w.contains(report, "Needs attention: agent.json: model main has no known price")
		w.lacks(report, "Not applied")
	}
	w.addModel("free", obj{"price": obj{"input": 0, "output": 0}})
	w.agent["assistants"] = obj{"default": obj{"models": []string{"main", "free"}}}
	w.reconfigure("agent.json", w.agent)
	w.contains(member.ask("/model main"), "has no known price")
	member.ask("hi")
	equal(w, "the model", w.lastRequest().Model, "free")
}

func TestCostOfSummariesTasksVectorsAndSpeechIsThePersons(t *testing.T) {
	p := telegramPlatform(newWorld(t))
	p.atADimeACall()
	p.embedWith("small")
	p.agent["embeddings"].(obj)["price"] = obj{"input": 1000}
	p.agent["transcription"] = obj{"baseUrl": p.model.URL + "/v1", "apiKey": modeltest.Key, "price": obj{"perMinute": 0.6}}
	p.start()
	recording := []byte(strings.Repeat("word ", 800)) // a second's worth
	p.exchange(utterance{kind: "voice", data: recording})
	p.tell(aMember, 0, delegation("dig", false))
	p.tell(aMember, 0, `memory_save {"text":"I like tea"}`)
	p.awaitEmbedded("small", "tea")
	p.tell(aMember, 0, `memory_search {"query":"drinks"}`)
	calls := len(p.model.Requests())
	p.tell(aMember, 0, "/compact")
	equal(p.world, "summaries", len(p.model.Requests()), calls+1)
	costs := p.costs("model")
	equal(p.world, "the model's", costs["main"].Cost, float64(calls+1)/10)
	equal(p.world, "speech", costs["transcription"].Cost, 0.01)
	equal(p.world, "vectors cost something", costs["embeddings"].Cost > 0, true)
	p.contains(p.tell(aMember, 0, "/usage"), "transcription", "embeddings")

	// What was spent under one account follows its person to another.
	p.tell(anOwner, 0, "hi")
	p.run("pair", "link", "telegram:1", "telegram:2")
	p.agent["budgets"] = obj{"roles": obj{"member": obj{"monthlyCost": 0.5}}}
	p.reconfigure("agent.json", p.agent)
	p.contains(p.exchange(utterance{kind: "voice", data: recording}).text, "used up")
	equal(p.world, "speech past the cap", p.costs("model")["transcription"].Cost, 0.01)
}

func TestCostKeysAreChecked(t *testing.T) {
	w := newWorld(t)
	w.save()
	for content, problem := range map[string]string{
		`{"budgets":{"total":{"dailyCost":-1}}}`:                 "must be a number of US dollars",
		`{"budgets":{"total":{"dailyCost":"NaN"}}}`:              "must be a number of US dollars",
		`{"budgets":{"total":{"dailyCost":"2,50"}}}`:             "such as 2.5",
		`{"budgets":{"total":{"dailyTokens":5}}}`:                "unknown key",
		`{"models":{"m":{"model":"x","price":{"input":1}}}}`:     `needs "input" and "output"`,
		`{"models":{"m":{"model":"x","roles":["managers"]}}}`:    "must be one of owner, member, guest",
		`{"transcription":{"price":{}}}`:                         `needs "perMinute"`,
		`{"embeddings":{"model":"x","price":{"perMinute":0.1}}}`: `needs "input"`,
	} {
		w.write("config/agent.json", content)
		w.contains(w.fails("ask", "hi"), problem)
	}
}
