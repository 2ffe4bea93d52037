package admin

import (
	"context"
	"errors"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/parley/parley/internal/admin/backup"
	"github.com/parley/parley/internal/admin/control"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/history"
	"github.com/parley/parley/internal/people"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/mcpserver"
	"github.com/parley/parley/sessions"
	"github.com/parley/parley/toolcenter/schedule"
)

// Export streams an archive of all that is kept of a person.
const Export control.Op[string, BackupPart] = "export"

// An Exporter gathers what is kept of a person.
type Exporter struct {
	Workspaces string
	Store      *store.Store
	People     *people.People
	History    *history.Index
	Scheduler  *schedule.Scheduler
}

// A personRecord is what the database holds of a person.
type personRecord struct {
	Person     string           `json:"person"`
	Identities []store.Identity `json:"identities"`
	Tokens     []store.Token    `json:"tokens"`
	Timezone   string           `json:"timezone,omitempty"`
	// Accounts names the grants and values, which are not exported.
	Accounts      []string            `json:"accounts"`
	Conversations []store.Session     `json:"conversations"`
	Notes         []store.Note        `json:"notes"`
	Schedules     []schedule.Job      `json:"schedules"`
	Usage         []store.UsageSum    `json:"usageByDay"`
	ToolCalls     []store.AuditRecord `json:"toolCalls"`
	Acts          []store.Act         `json:"administrativeActs"`
	GroupTalk     []store.GroupLine   `json:"groupMessagesKeptAsContext"`
}

func (e Exporter) record(ctx context.Context, identities []store.Identity) (r personRecord, _ error) {
	const all, everyDay = math.MaxInt32, 36500
	person := identities[0].Person
	r = personRecord{Person: person, Identities: identities}
	errs := make([]error, 10)
	r.Tokens, errs[0] = e.Store.Tokens(ctx)
	r.Timezone, errs[1] = e.Store.Setting(ctx, store.ZoneKey(person))
	r.Accounts, errs[2] = e.Store.SealedOf(ctx, person)
	r.Conversations, errs[3] = e.History.List(ctx, store.SessionQuery{Owner: person, Limit: all})
	r.Notes, errs[4] = e.Store.Notes(person).Newest(ctx, all)
	r.Schedules, errs[5] = e.Scheduler.Jobs(ctx, person)
	r.Usage, errs[6] = e.Store.Usage(ctx, store.UsageQuery{UsageKey: store.UsageKey{Person: person}, Days: everyDay, By: "day"})
	r.ToolCalls, errs[7] = e.Store.Audit(ctx, store.AuditQuery{Person: person, Limit: all})
	r.Acts, errs[8] = e.Store.Acts(ctx, person, all)
	r.GroupTalk, errs[9] = e.Store.GroupLinesOf(ctx, person)
	r.Tokens = slices.DeleteFunc(r.Tokens, func(t store.Token) bool { return !r.has("token:" + t.Name) })
	return r, errors.Join(errs...)
}

func (r personRecord) has(identity string) bool {
	return slices.ContainsFunc(r.Identities, func(k store.Identity) bool { return k.Identity == identity })
}

func (e Exporter) export(ctx context.Context, ref string, send func(BackupPart) error) error {
	identities, err := e.People.Find(ctx, ref)
	if err == nil { // the rest of them
		identities, err = e.People.Find(ctx, identities[0].Person)
	}
	if err != nil {
		return err
	}
	record, err := e.record(ctx, identities)
	if err != nil {
		return err
	}
	part := backup.Part{Made: map[string][]byte{"person.json": []byte(text.ReadableJSON(record, "  "))}}
	part.Conversations, err = e.Store.VacatedOf(ctx, record.Person)
	if err := errors.Join(err, e.addGroups(ctx, record, part.Made)); err != nil {
		return err
	}
	for _, session := range record.Conversations {
		part.Conversations = append(part.Conversations, session.Name)
	}
	for _, k := range identities {
		part.Conversations = append(part.Conversations, mcpserver.Workspace(k.Identity))
	}
	e.Store.RecordAct(ctx, "export", identities[0].Identity)
	return streamArchive(send, func(w io.Writer, warn func(string)) error { return part.Write(w, e.History.Logs, e.Workspaces, warn) })
}

// addGroups adds the person's own messages in each group, without the others' talk that came with them.
func (e Exporter) addGroups(ctx context.Context, r personRecord, files map[string][]byte) error {
	groups, err := e.Store.GroupsOf(ctx, r.Person)
	for _, name := range groups {
		var lines []string
		for line, unread := range e.History.Logs.Backward(name, 0) {
			err = errors.Join(err, unread)
			if r.has(line.Identity) && line.Type == sessions.User || line.PrivateTo == r.Person {
				line.Context = ""
				lines = append(lines, text.ReadableJSON(line.Entry, "")+"\n")
			}
		}
		slices.Reverse(lines)
		files["groups/"+name+".jsonl"] = []byte(strings.Join(lines, ""))
	}
	return err
}
