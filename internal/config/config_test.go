package config

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/parley/parley/data"
)

func testEnv(name string) (string, bool) {
	value, ok := map[string]string{"TELEGRAM_BOT_TOKEN": "1:abc\n", "FEISHU_APP_ID": "cli_a", "FEISHU_APP_SECRET": "s", "PORT": "81"}[name]
	return value, ok
}

func load(t *testing.T, file string, content []byte) Config {
	t.Helper()
	c, _, err := Config{}.With(file, content, testEnv)
	if err != nil {
		t.Fatalf("%s: %v", content, err)
	}
	return c
}

// If they differed, writing the files at the first start would restart connectors.
func TestDefaultFilesEqualMissingFiles(t *testing.T) {
	content, err := data.Defaults.ReadFile("defaults/" + ConnectorsFile)
	if err != nil {
		t.Fatal(err)
	}
	if got, want := load(t, ConnectorsFile, content), load(t, ConnectorsFile, nil); !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v\nwant %#v", got.Connectors, want.Connectors)
	}
}

func TestSpellingsOfOneConfig(t *testing.T) {
	const plain = `{"web":{"port":81},"telegram":[{"botToken":"1:abc","owners":["9007199254740993"],"respondTo":"all"}]}`
	want := load(t, ConnectorsFile, []byte(plain))
	if bot := want.Connectors.Telegram[0]; want.Connectors.Web.Port != 81 || bot.Owners[0] != "9007199254740993" || bot.Name() != "telegram:1" {
		t.Fatalf("got %+v", want.Connectors)
	}
	for _, content := range []string{
		"\ufeff/* a */" + strings.ReplaceAll(plain, "}", ",\r\n}") + " // b",
		"\xff\xfe" + strings.Join(strings.Split(plain, ""), "\x00") + "\x00",
		"// old Mac line ends\r" + plain + "\r",
		`{"$schema":"x","mcp":null,"web":{"port":"${PORT}"},"telegram":{"owners":9007199254740993,"respondTo":" ALL "}}`,
		`{"web":{"port":"${NONE:-81}"},"telegram":{"pacing":"true","botToken":"${env:TELEGRAM_BOT_TOKEN}","owners":[9007199254740993,"${NONE}"],"respondTo":"all"}}`,
	} {
		if got := load(t, ConnectorsFile, []byte(content)); !reflect.DeepEqual(got, want) {
			t.Errorf("%q gave %+v", content, got.Connectors)
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for _, try := range []struct{ file, content, want string }{
		{ConnectorsFile, `{"telegram":{"owners":["@ann"]}}`, `column 23: "@ann" in "owners" is not an id`},
		{ConnectorsFile, `{"telegram":{"owners":"*"}}`, "is not an id"},
		{ConnectorsFile, `{"telegram":[{},{}]}`, "listed twice"},
		{ConnectorsFile, `{"web":{},"web":{}}`, "appears twice"},
		{ConnectorsFile, `{"web":{"port":"${NONE}"}}`, "the environment has no NONE"},
		{ConnectorsFile, `{“web”:{}}`, "curly quotes"},
		{ConnectorsFile, strings.Repeat("[", 1e5), "limit of 100"},
		{AgentFile, `{"models":{"main":{"apiKey":sk-secret}}}`, "double quotes"},
		{AgentFile, `{"models":{"main":{"model":"m"}},"assistants":{"a":{"models":"mian"}}}`, `did you mean "main"`},
		{AgentFile, `{"models":{"main":{"model":"m","baseUrl":"localhost:8080"}}}`, "starts with http://"},
		{AgentFile, "{\n\"maxConcurrentTurns\":0}", "line 2, column 22"},
		{AgentFile, `{"timezone":"Mars"}`, "not a time zone"},
		{ToolsFile, `{"policy":[{"tools":"*","decision":"alow"}]}`, "must be one of allow"},
		{ToolsFile, `{"policy":[{"tools":"*","roles":[],"decision":"allow"}]}`, "everyone or no one"},
		{ToolsFile, `null`, "must be an object"},
	} {
		_, _, err := Config{}.With(try.file, []byte(try.content), testEnv)
		if err == nil || !strings.Contains(err.Error(), try.want) || strings.Contains(err.Error(), "sk-secret") {
			t.Errorf("%.80s: got %v, want %q", try.content, err, try.want)
		}
	}
}

func TestOfflineOnlyWhenNoModelIsConfigured(t *testing.T) {
	if got := load(t, AgentFile, nil).Agent.Assistants[DefaultAssistant].Models; !slices.Equal(got, []string{Offline}) {
		t.Errorf("with no file the models are %q", got)
	}
	models := load(t, AgentFile, []byte(`{"models":{"a":{"model":"m","apiKey":"${NONE}"}}}`)).Agent.Models
	if len(models) != 1 || !strings.Contains(models["a"].Problem, "has no NONE") {
		t.Errorf("with a missing key the models are %+v", models)
	}
}

func TestLimitsHaveCeilings(t *testing.T) {
	for key, most := range map[string]int{"messageBytes": 4 << 20, "jsonDepth": 1000, "sessionIdBytes": 512, "loadedTools": 100} {
		load(t, AgentFile, fmt.Appendf(nil, `{"limits":{%q:%d}}`, key, most))
		_, _, err := Config{}.With(AgentFile, fmt.Appendf(nil, `{"limits":{%q:%d}}`, key, most+1), func(string) (string, bool) { return "", false })
		if err == nil || !strings.Contains(err.Error(), key) || !strings.Contains(err.Error(), fmt.Sprint("to ", most)) {
			t.Errorf("%s past %d gave %v", key, most, err)
		}
	}
}

func TestANearMissOfAPersonalEntryIsNeverShared(t *testing.T) {
	for keys, want := range map[string]string{
		`"perperson":true`:                  `write "perPerson"`,
		`"per_person":true`:                 `write "perPerson"`,
		`"Per-Persn":true`:                  `write "perPerson"`,
		`"perUser":true`:                    `write "perPerson"`,
		`"oauth":{"perPerson":true}`:        `write "perPerson"`,
		`"env":{"K":"${Person:K}"}`:         "write exactly ${person:NAME}",
		`"env":{"K":"${person.K}"}`:         "write exactly ${person:NAME}",
		`"env":{"K":"${ person : K }"}`:     "write exactly ${person:NAME}",
		`"env":{"K":"{{person.K}}"}`:        "write exactly ${person:NAME}",
		`"env":{"K":"$person:K"}`:           "write exactly ${person:NAME}",
		`"args":["${PERSON:K}"]`:            "works only in",
		`"environment":{"K":"${person:K}"}`: "works only in",
		`"env":{"K":"${person:K}"}`:         "",
		`"env":{"K":"${PERSON:-ann}"}`:      "",
		`"permissions":[],"persona":"x"`:    "",
	} {
		c := load(t, MCPFile, []byte(`{"mcpServers":{"a":{"command":"x",`+keys+`}}}`)).MCP
		_, runs := c.Servers["a"]
		if runs != (want == "") || !strings.Contains(c.Skipped["a"], want) {
			t.Errorf("%s: runs is %v, with %q; want %q", keys, runs, c.Skipped["a"], want)
		}
	}
}
