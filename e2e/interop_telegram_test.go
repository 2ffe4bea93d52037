//go:build interop

package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	telegramtest "github.com/parley/parley/internal/fake/telegram"
)

// The judge of Telegram's shapes is @grammyjs/types: each request, result and
// update is written as a line of TypeScript, which tsc must accept. It knows
// names, types and required fields, but no lengths.

const typesPreamble = `import type { ApiMethods, Opts, Update } from "@grammyjs/types"; ` +
	`declare class Upload { private file: true } declare const upload: Upload; type Api = ApiMethods<Upload>; ` +
	`declare function request<M extends keyof Api>(method: M, params: Opts<Upload>[M]): void; ` +
	`declare function result<M extends keyof Api>(method: M, value: ReturnType<Api[M]>): void; ` +
	`declare function update(value: Update): void;`

// textParams stay strings whatever they hold. A form gives no types, so the others are taken for JSON if they are.
var textParams = []string{"text", "caption", "callback_query_id", "file_id"}

func requestLine(c telegramtest.Call) string {
	var params []string
	for _, name := range slices.Sorted(maps.Keys(c.Params)) {
		value := c.Params.Get(name)
		if slices.Contains(textParams, name) || !json.Valid([]byte(value)) {
			value = toJSON(value)
		}
		params = append(params, toJSON(name)+":"+value)
	}
	for _, name := range c.Uploads {
		params = append(params, toJSON(name)+":upload")
	}
	return fmt.Sprintf("request(%q, {%s});", c.Method, strings.Join(params, ","))
}

func updateLine(update json.RawMessage) string {
	// The types say that a quoted message has no reply of its own by requiring the key, as undefined.
	return "update(" + strings.ReplaceAll(string(update), `"reply_to_message":{`, `"reply_to_message":{reply_to_message:undefined,`) + ");"
}

// freeValue matches the values in which two lines of one shape can differ.
var freeValue = regexp.MustCompile(`"(?:text|caption|file_name)":"(?:[^"\\]|\\.)*"|\d+`)

// distinctLines writes traffic as TypeScript, with one line for each shape.
func distinctLines(all []telegramtest.Traffic) (lines []string, items int) {
	shapes := map[string]string{}
	add := func(line string) {
		shape := freeValue.ReplaceAllStringFunc(line, func(value string) string {
			key, _, _ := strings.Cut(strings.TrimLeft(value, "0123456789"), ":")
			return key + "#"
		})
		shapes[shape] = line
		items++
	}
	for _, traffic := range all {
		for _, c := range traffic.Calls {
			if c.Method != "download" && !strings.HasPrefix(c.Method, "/") { // a file, or a call with the wrong token
				add(requestLine(c))
			}
			if c.Result != nil {
				add(fmt.Sprintf("result(%q, %s);", c.Method, c.Result))
			}
		}
		for _, update := range traffic.Updates {
			add(updateLine(update))
		}
	}
	return slices.Sorted(maps.Values(shapes)), items
}

// recordedTraffic returns what earlier tests left in the folder that the
// environment names. With none named, it runs the tests of the chats itself.
func (w *world) recordedTraffic() (all []telegramtest.Traffic) {
	dir := os.Getenv(telegramtest.TrafficVariable)
	if dir == "" {
		dir = w.TempDir()
		tests := exec.CommandContext(w.Context(), os.Args[0], "-test.run", "^Test(Telegram|Chat)")
		tests.Env = append(os.Environ(), telegramtest.TrafficVariable+"="+dir)
		if out, err := tests.CombinedOutput(); err != nil {
			w.Errorf("the tests of the chats: %v\n%s", err, out)
		}
	}
	paths, err := filepath.Glob(filepath.Join(dir, "*.json"))
	w.must(err)
	for _, path := range paths {
		data, err := os.ReadFile(path)
		w.must(err)
		var traffic telegramtest.Traffic
		w.must(json.Unmarshal(data, &traffic))
		all = append(all, traffic)
	}
	return all
}

func TestInteropTelegramTypes(t *testing.T) {
	w := newWorld(t)
	w.installed("node_modules/@grammyjs/types")
	lines, items := distinctLines(w.recordedTraffic())
	t.Logf("%d requests, results and updates, in %d shapes", items, len(lines))
	for line, problem := range w.typeErrors(typesPreamble, lines) {
		t.Errorf("%.1500s\n%.1500s", line, problem)
	}
	for _, seen := range strings.Fields(`getMe getUpdates setMyCommands getFile sendMessage sendMessageDraft editMessageText sendPhoto sendDocument
		sendChatAction answerCallbackQuery edited_message callback_query rich_message external_reply draft_id`) {
		if !slices.ContainsFunc(lines, func(line string) bool { return strings.Contains(line, `"`+seen+`"`) }) {
			t.Errorf("the traffic has no %s", seen)
		}
	}
}

func TestInteropTelegramTypesFindPlantedErrors(t *testing.T) {
	w := newWorld(t)
	send := func(method, query string) telegramtest.Traffic {
		params, err := url.ParseQuery(query)
		w.must(err)
		return telegramtest.Traffic{Calls: []telegramtest.Call{{Method: method, Params: params}}}
	}
	// The errors are planted in copies, since the fake's own traffic is judged too.
	w.telegram.Say(telegramtest.Incoming{From: tgMember, Fields: richMessage(richParagraph("a"), obj{"type": "document", "document": w.telegram.Upload("a", nil)})})
	updateWith := func(from, to string) telegramtest.Traffic {
		changed := strings.Replace(string(w.telegram.Traffic().Updates[0]), from, to, 1)
		return telegramtest.Traffic{Updates: []json.RawMessage{[]byte(changed)}}
	}
	right, _ := distinctLines([]telegramtest.Traffic{send("sendMessageDraft", "chat_id=2&draft_id=1&text=5&can_stop=true"), w.telegram.Traffic()})
	wrong, planted := distinctLines([]telegramtest.Traffic{
		send("sendMessageDraft", "chat_id=2&draft_id=1&text=5&can_halt=true"),
		send("sendMessageDraft", "chat_id=2&draft_id=first&text=5"),
		send("sendMessage", "chat_id=2"),
		send("sendMessage", "chat_id=2&text=a&parse_mode=html5"),
		send("sendMessage", `chat_id=2&text=a&reply_parameters={"message":1}`),
		send("sendLetter", "chat_id=2&text=a"),
		send("getUpdates", `allowed_updates=["edited_messages"]`),
		updateWith(`"is_bot":false,`, ""),
		updateWith(`"file_name"`, `"filename"`),
		updateWith(`"paragraph"`, `"passage"`),
	})
	equal(w, "planted errors", len(wrong), planted)
	refused := w.typeErrors(typesPreamble, slices.Concat(right, wrong))
	equal(w, "the lines refused", strings.Join(slices.Sorted(maps.Keys(refused)), "\n"), strings.Join(wrong, "\n"))
}
