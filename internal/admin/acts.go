package admin

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"github.com/parley/parley/internal/admin/control"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/hooks"
	"github.com/parley/parley/internal/people"
	"github.com/parley/parley/internal/store"
)

// ReadActs is what `parley audit --admin` asks.
const ReadActs control.Op[store.AuditQuery, []store.Act] = "audit/admin"

// An actKind says how the audit shows an op.
type actKind struct {
	op, act string
	subject func(request []byte) string
}

func actOf[In, Out any](op control.Op[In, Out], act string, subject func(In) string) actKind {
	return actKind{string(op), act, func(request []byte) string {
		var in In
		_ = json.Unmarshal(request, &in) // the op has read it
		return subject(in)
	}}
}

func itself(name string) string { return name }

func secretName(in SecretRequest) string { return strings.TrimSpace(in.Name + " " + in.Person) }

// actKinds has the ops that change something or read someone's data, but for
// those that people, Eraser and Sessions record whoever asks them.
func actKinds() []actKind {
	return []actKind{
		actOf(Backup, "backup", func(control.None) string { return "" }),
		actOf(ConsoleLink, "console link", func(control.None) string { return "" }),
		actOf(AnswerQuestion, "approvals answer", itself),
		actOf(ImportMemory, "memory import", func(in MemoryFile) string { return in.Person }),
		actOf(RemoveSchedule, "schedules remove", itself),
		actOf(Send, "send", func(in hooks.Post) string { return in.To }),
		actOf(AddServers, "config change", func(in NewServers) string { return config.MCPFile + " add " + in.Name }),
		actOf(RemoveServer, "config change", func(name string) string { return config.MCPFile + " remove " + name }),
		actOf(StopServer, "mcp stop", itself),
		actOf(Login, "mcp login", func(in LoginRequest) string { return in.Name }),
		actOf(SetSecret, "secret set", secretName),
		actOf(RemoveSecret, "secret remove", secretName),
		actOf(SetModel, "config change", func(ModelChoice) string { return config.AgentFile + " model main" }),
		actOf(SetBot, "config change", func(in BotChoice) string { return config.ConnectorsFile + " bot " + in.Platform }),
		actOf(AddSkill, "skills add", func(in NewSkill) string { return in.Pack.Name }),
		actOf(RemoveSkill, "skills remove", itself),
	}
}

// asOperator has what the control socket's requests do recorded as the operator's.
func (a Accounts) asOperator(next http.Handler) http.Handler {
	kinds := actKinds()
	witness := func(ctx context.Context, op string, request []byte) {
		if i := slices.IndexFunc(kinds, func(k actKind) bool { return k.op == op }); i >= 0 {
			a.Store.RecordAct(ctx, kinds[i].act, kinds[i].subject(request))
		}
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx := store.ActingAs(r.Context(), people.LocalIdentity, cliChannel)
		next.ServeHTTP(w, r.WithContext(control.Witnessed(ctx, witness)))
	})
}

func (a Accounts) readActs(ctx context.Context, q store.AuditQuery) ([]store.Act, error) {
	person, err := personOf(ctx, a.People, q.Person)
	if err != nil {
		return nil, err
	}
	return a.Store.Acts(ctx, person, q.Limit)
}

// RecordConfig puts in the audit that files have new content in force, however and whenever they were changed.
func RecordConfig(ctx context.Context, s *store.Store, live *config.Live, files ...string) {
	for _, file := range files {
		doc, unreadable := live.Document(file)
		key := "config/" + file
		last, err := s.Setting(ctx, key)
		if unreadable != nil || err != nil || last == doc.Version {
			continue
		}
		s.NoteSetting(key, doc.Version)
		if last != "" {
			s.RecordAct(store.ActingAs(ctx, "", "file"), "config applied", file)
		}
	}
}
