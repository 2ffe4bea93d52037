package e2e

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	feishutest "github.com/parley/parley/internal/fake/feishu"
	modeltest "github.com/parley/parley/internal/fake/model"
	"github.com/parley/parley/toolcenter"
	feishutools "github.com/parley/parley/toolcenter/feishu"
)

type fsFile = feishutest.File

// An officeUser uses the Feishu tools in their private chat, and agrees to whatever they are asked.
type officeUser struct {
	chat
	id string
	// results holds the model's newest tool results, which a chat would split and restyle.
	results             *atomic.Value
	consents, confirmed int
	used                map[string]bool
}

// atOffice starts Parley with a model that makes the calls it is told to, and then says "finished".
func (w *world) atOffice(id string) *officeUser {
	u := &officeUser{chat: w.feishuChat(id), id: id, results: &atomic.Value{}, used: map[string]bool{}}
	w.model.Script(func(r modeltest.Request) modeltest.Reply {
		if results := r.Results(); len(results) > 0 {
			u.results.Store(strings.Join(results, "\n"))
			return modeltest.Reply{Text: "finished"}
		}
		return modeltest.Echo(r)
	})
	w.agent["timezone"] = "Asia/Shanghai"
	w.feishu.AddPeople(fsOwner, fsMember, "ou_lee", "ou_leena")
	w.start()
	return u
}

var approveCommand = regexp.MustCompile(`/approve \w+`)

// use calls a tool and returns its result.
func (u *officeUser) use(tool string, arguments obj) string {
	u.Helper()
	u.used["feishu_"+tool] = true
	return u.request("feishu_" + tool + " " + toJSON(arguments))
}

func (u *officeUser) request(text string) string {
	u.Helper()
	messages := func() []feishutest.Message { return u.feishu.Messages(feishutest.PrivateChat(u.id)) }
	before, handled := len(messages()), map[string]bool{}
	u.say(text)
	u.eventually("the end of "+text[:min(len(text), 200)], func() bool {
		for _, m := range messages()[before:] {
			switch command := approveCommand.FindString(m.Text); {
			case handled[m.ID] || m.Streaming:
			case strings.Contains(m.Text, "finished"):
				return true
			case consentLink(m) != "":
				_, err := u.feishu.Consent(consentLink(m), u.id)
				u.must(err)
				handled[m.ID] = true
				u.consents++
			case command != "":
				u.say(command)
				handled[m.ID] = true
				u.confirmed++
			}
		}
		return false
	})
	return u.results.Load().(string)
}

// gets is use for a result that must hold some texts.
func (u *officeUser) gets(tool string, arguments obj, wanted ...string) string {
	u.Helper()
	result := u.use(tool, arguments)
	u.contains(result, wanted...)
	return result
}

func (u *officeUser) match(pattern, text string) string {
	u.Helper()
	m := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if m == nil {
		u.Fatalf("%s is not in:\n%s", pattern, text)
	}
	return m[1]
}

func (u *officeUser) nextPage(result string) string {
	u.Helper()
	return u.match(`page_token "(\w+)"`, result)
}

func feishuTools() []toolcenter.Tool { return new(feishutools.Service).Tools() }

func TestEachFeishuTool(t *testing.T) {
	for area, test := range map[string]func(*officeUser){"wiki": tryWiki, "doc": tryDocs, "bitable": tryBitable, "drive": tryDrive,
		"sheet": trySheets, "calendar": tryCalendar, "task": tryTasks} {
		t.Run(area, func(t *testing.T) {
			u := newWorld(t).atOffice(fsMember)
			test(u)
			risky := 0
			for _, tool := range feishuTools() {
				inArea := strings.HasPrefix(tool.Name, "feishu_"+area+"_")
				if inArea && !u.used[tool.Name] {
					t.Errorf("%s has no test", tool.Name)
				}
				if inArea && (strings.Contains(tool.Name, "delete") || strings.Contains(tool.Name, "share")) {
					risky++
				}
			}
			equal(u.world, "whether anything was confirmed", u.confirmed > 0, risky > 0)
			equal(u.world, "consents", u.consents, 1)
			for _, call := range u.feishu.Calls("") {
				if slices.Contains([]int{99991668, 99991679, 99992402}, call.Refused) {
					t.Errorf("%s was refused with %d", call.Path, call.Refused)
				}
			}
		})
	}
}

func tryWiki(u *officeUser) {
	for i := range 60 { // so that the first page is empty
		u.feishu.Add(fsFile{Type: "space", Name: fmt.Sprint("Closed ", i), Owner: fsOwner})
	}
	space := u.feishu.Add(fsFile{Type: "space", Name: "Handbook", Owner: fsMember})
	top := u.feishu.Add(fsFile{Type: "docx", Name: "Policies", Parent: space.Token})
	u.feishu.Add(fsFile{Type: "docx", Name: "Rule outside", Owner: fsMember})
	for i := range 120 {
		u.feishu.Add(fsFile{Type: "docx", Name: fmt.Sprint("Rule ", i), Parent: top.Token})
	}
	equal(u.world, "spaces", u.use("wiki_list_spaces", obj{}), "Handbook (space_id "+space.Token+")")
	u.gets("wiki_list_nodes", obj{"space_id": space.Link()}, "Policies [docx] ", "/wiki/"+top.Node+" (has subpages)")
	first := u.gets("wiki_list_nodes", obj{"parent": top.Link()}, "Rule 0 ", "Rule 99 ")
	u.lacks(u.gets("wiki_list_nodes", obj{"parent": top.Node, "page_token": u.nextPage(first)}, "Rule 100 ", "Rule 119 "), "Rule 99 ", "page_token")
	link := u.match(`Created Budget \[sheet\] (\S+)`, u.use("wiki_create_node", obj{"space_id": space.Token, "title": "Budget", "type": "sheet"}))
	u.gets("wiki_get_node", obj{"node": link}, "parent none", "content token "+u.feishu.File("Budget").Token)
	u.gets("wiki_move_node", obj{"node": link, "parent": top.Link()}, "Moved Budget")
	equal(u.world, "the new parent", u.feishu.File("Budget").Parent, top.Token)
	first = u.gets("wiki_search", obj{"query": "Rule"}, "Rule 0 [docx] "+u.feishu.File("Rule 0").Link())
	u.lacks(first, "outside", "Rule 20")
	u.gets("wiki_search", obj{"query": "Rule", "page_token": u.nextPage(first)}, "Rule 20 ")
	u.gets("wiki_search", obj{"query": strings.Repeat("长", 60)}, "None.")
}

func tryDocs(u *officeUser) {
	link := u.match(`Created (\S+)`, u.use("doc_create", obj{"title": "Plan", "markdown": "# Goals\n- ship\n|left|right|\n![chart](https://example.com/c.png)"}))
	equal(u.world, "the doc's owner", u.feishu.File("Plan").Owner, fsMember)
	u.gets("doc_read", obj{"doc": link + "?from=from_copylink#part"}, link, "# Goals\n- ship\nleft\nright\n[chart](https://example.com/c.png)")
	goals := u.match(`(\w+) \[heading1\] Goals`, u.use("doc_list_blocks", obj{"doc": link}))
	ship := u.match(`(\w+) \[bullet\] ship`, u.use("doc_find_blocks", obj{"doc": link, "text": "SHIP"}))
	u.gets("doc_get_block", obj{"doc": link, "block_id": ship}, "[bullet] parent "+u.feishu.File("Plan").Token, "\nship")
	u.use("doc_append", obj{"doc": link, "markdown": "last"})
	u.use("doc_append", obj{"doc": link, "markdown": "first", "after_block": "start"})
	u.use("doc_append", obj{"doc": link, "markdown": "- test", "after_block": goals})
	u.use("doc_update_block", obj{"doc": link, "block_id": ship, "text": "ship it"})
	u.gets("doc_read", obj{"doc": link}, "first\n# Goals\n- test\n- ship it\n", "c.png)\nlast")
	u.gets("doc_delete_blocks", obj{"doc": link, "block_ids": []string{goals, ship, "gone"}}, "the first 2 of 3 blocks were done")
	u.gets("doc_read", obj{"doc": link}, "first\n- test\nleft")

	// More blocks than one request takes, and more requests than one second does, by a wiki link.
	space := u.feishu.Add(fsFile{Type: "space", Owner: fsMember})
	page := u.feishu.Add(fsFile{Type: "docx", Parent: space.Token, Content: "end"})
	var long strings.Builder
	for i := range 3100 {
		fmt.Fprintf(&long, "p%d\n", i)
	}
	u.gets("doc_append", obj{"doc": strings.Replace(page.Link(), "feishu.cn", "larksuite.com", 1), "markdown": long.String(), "after_block": "start"}, "Added to https://acme.larksuite.com/docx/"+page.Token)
	u.gets("doc_read", obj{"doc": page.Link()}, long.String()+"end")
	u.gets("doc_find_blocks", obj{"doc": page.Link(), "text": "p3099"}, "[text] p3099")
	u.gets("doc_list_blocks", obj{"doc": page.Link(), "page_token": u.nextPage(u.use("doc_list_blocks", obj{"doc": page.Link()}))}, "[text] p199\n")

	u.gets("doc_read", obj{"doc": u.feishu.Add(fsFile{Type: "docx", Owner: fsOwner}).Link()}, "forbidden")
	u.gets("doc_read", obj{"doc": u.feishu.Add(fsFile{Type: "sheet", Owner: fsMember}).Link()}, "that is a sheet")
}

func tryBitable(u *officeUser) {
	base := u.feishu.Add(fsFile{Type: "bitable", Owner: fsMember})
	u.feishu.AddTable(base, "Other", feishutest.Column{Name: "Title", Type: 1}, feishutest.Column{Name: "Related", Type: 18})
	link := u.match(`Created (\S+)`, u.use("bitable_create_table", obj{"base": base.Link(), "name": "Work", "fields": []obj{
		{"name": "Title", "type": "text"}, {"name": "Cost", "type": "number"}, {"name": "State", "type": "select", "options": []string{"Open", "Done"}},
		{"name": "Tags", "type": "multi_select"}, {"name": "Due", "type": "date"}, {"name": "Paid", "type": "checkbox"}, {"name": "Who", "type": "person"}, {"name": "Site", "type": "url"}}}))
	u.gets("bitable_list_tables", obj{"base": base.Token}, "Other ", "Work ")
	u.gets("bitable_list_fields", obj{"base": link}, `State (select) "Open" "Done"`, "Due (date)")
	u.gets("bitable_list_fields", obj{"base": base.Link()}, "say which table")
	u.gets("bitable_create_records", obj{"base": link, "records": []obj{{"Title": "a"}, {"Titel": "b"}}}, "nothing was written", `did you mean "Title"`)
	u.gets("bitable_create_records", obj{"base": link, "records": []obj{{"Who": "Name-le"}}}, "nothing was written", "Name-leena ou_leena")
	u.gets("bitable_create_records", obj{"base": link, "records": []obj{
		{"title": 7, "Cost": "1,200.5", "State": "open", "Tags": "x, y", "Due": "2027-03-01", "Paid": "yes", "Who": []string{"me", "Name-lee"}, "Site": "[Go](https://go.dev)"},
		{"Title": "second", "Cost": 3, "Due": "2027-03-02 09:30"}, {"Title": "third", "Cost": 9, "Due": "2027-03-03"}}}, "Created 3 records in "+link)
	records := u.feishu.Records(base)
	equal(u.world, "the record", toJSON(records[0].Fields), `{"Cost":1200.5,"Due":1803830400000,"Paid":true,"Site":{"link":"https://go.dev","text":"Go"},`+
		`"State":"Open","Tags":["x","y"],"Title":"7","Who":[{"id":"ou_member"},{"id":"ou_lee"}]}`)
	u.gets("bitable_search_records", obj{"base": link}, "Title: 7 | Cost: 1200.5 | State: Open | Tags: x, y | Due: 2027-03-01 | Paid: true | Who: Name-member, Name-lee | Site: [Go](https://go.dev)", "Due: 2027-03-02 09:30")
	for _, c := range [][4]string{{"Cost", "isGreater", "5", "7 third"}, {"Due", "is", "2027-03-02", "second"}, {"Due", "isGreaterEqual", "2027-03-02", "third second"},
		{"Due", "isLessEqual", "2027-03-02", "7 second"}, {"Who", "contains", "me", "7"}, {"Paid", "is", "yes", "7"}, {"State", "isEmpty", "", "third second"}} {
		result := u.use("bitable_search_records", obj{"base": link, "filter": []obj{{"field": c[0], "operator": c[1], "value": c[2]}}, "sort": []string{"-cost"}, "fields": []string{"Title"}})
		equal(u.world, fmt.Sprint(c), strings.TrimSpace(regexp.MustCompile(`^Work \S+|\nrec\d+ \| Title:`).ReplaceAllString(result, "")), c[3])
	}
	u.gets("bitable_update_records", obj{"base": link, "records": []obj{{"record_id": records[1].ID, "fields": obj{"State": "done", "Due": nil}}}}, "Updated 1 records")
	equal(u.world, "the changed record", toJSON(u.feishu.Records(base)[1].Fields), `{"Cost":3,"Due":null,"State":"Done","Title":"second"}`)

	var batches atomic.Int32
	u.feishu.Intercept(func(c feishutest.Call) *feishutest.Fault {
		if strings.HasSuffix(c.Path, "batch_create") && batches.Add(1) == 3 {
			return &feishutest.Fault{Code: 1254103, Message: "RecordExceedLimit"}
		}
		return nil
	})
	many := slices.Repeat([]obj{{"Title": "n", "Related": records[0].ID}}, 1200)
	u.gets("bitable_create_records", obj{"base": base.Link(), "table": "other", "records": many}, "the first 1000 of 1200 records were done", "RecordExceedLimit")
	first := u.gets("bitable_search_records", obj{"base": base.Link(), "table": "Other"}, "Related: "+records[0].ID)
	all := u.feishu.Records(base)
	u.lacks(u.gets("bitable_search_records", obj{"base": base.Link(), "table": "Other", "page_token": u.nextPage(first)}, all[100].ID), all[99].ID)
	var ids []string
	for _, r := range all[:1000] {
		ids = append(ids, r.ID)
	}
	u.gets("bitable_delete_records", obj{"base": base.Link(), "table": "Other", "record_ids": ids}, "Deleted 1000 records")
	equal(u.world, "records left", len(u.feishu.Records(base)), 3)
}

func tryDrive(u *officeUser) {
	folder := u.match(`Created (\S+)`, u.use("drive_create_folder", obj{"name": "Reports"}))
	u.request(`write_file {"path":"out/q1.json","content":"{\"code\":7}"}`)
	var limited sync.Once
	u.feishu.Intercept(func(c feishutest.Call) (fault *feishutest.Fault) {
		if strings.HasSuffix(c.Path, "upload_all") {
			limited.Do(func() { fault = &feishutest.Fault{Status: http.StatusTooManyRequests, Code: 99991400, ResetSeconds: 1} })
		}
		return fault
	})
	link := u.match(`Uploaded q1.json (\S+)`, u.use("drive_upload", obj{"path": "out/q1.json", "folder": folder}))
	equal(u.world, "the upload", u.feishu.File("q1.json").Content, `{"code":7}`)
	u.gets("drive_list", obj{"folder": folder}, "q1.json [file] "+u.feishu.File("q1.json").Link())
	u.gets("drive_search", obj{"query": "q1"}, "q1.json [file] "+u.feishu.File("q1.json").Link())
	u.gets("drive_download", obj{"file": link}, "as downloads/q1.json (10 bytes)")
	u.contains(u.request(`read_file {"path":"downloads/q1.json"}`), `{"code":7}`)

	u.gets("drive_upload", obj{"path": "../../config/connectors.json"}, "outside")
	odd := u.feishu.Add(fsFile{Type: "file", Name: "../../escape.txt", Owner: fsMember, Content: "x"})
	u.match(` as (downloads/[^/]+) `, u.use("drive_download", obj{"file": odd.Link()}))
	u.gets("drive_download", obj{"file": u.feishu.Add(fsFile{Type: "file", Owner: fsOwner}).Link()}, "not shared")
	u.gets("drive_download", obj{"file": u.feishu.Add(fsFile{Type: "file", Owner: fsMember, Content: strings.Repeat("x", 20<<20+1)}).Link()}, "over the limit of 20")

	u.feishu.Say(feishutest.Incoming{From: fsMember, Type: "file", Content: obj{"file_key": u.feishu.Upload([]byte("minutes")), "file_name": "会议 notes.txt"}})
	u.await("echo:")
	saved := u.match(`(attachments/\S+\.txt)`, u.lastRequest().Said())
	u.gets("drive_save_attachment", obj{"attachment": saved, "name": "会议 notes.txt"}, "Uploaded 会议 notes.txt https://")
	equal(u.world, "the attachment", u.feishu.File("会议 notes.txt").Content, "minutes")
	u.gets("drive_list", obj{}, "Reports [folder]", "会议 notes.txt [file]")

	for _, with := range []string{"Name-lee", "kim@example.com", "this chat"} {
		u.gets("drive_share", obj{"file": link, "with": with, "permission": "edit"}, with+" may now edit")
	}
	equal(u.world, "members", toJSON(u.feishu.File("q1.json").Members), `{"kim@example.com":"edit","oc_p2p_ou_member":"edit","ou_lee":"edit"}`)
	equal(u.world, "confirmations", u.confirmed, 3)
	for i := range 130 {
		u.feishu.Add(fsFile{Type: "file", Name: fmt.Sprint("scan", i), Parent: u.feishu.File("Reports").Token})
	}
	u.gets("drive_list", obj{"folder": folder, "page_token": u.nextPage(u.use("drive_list", obj{"folder": folder}))}, "scan99 ", "scan129 ")
}

func trySheets(u *officeUser) {
	sheet := u.feishu.Add(fsFile{Type: "sheet", Owner: fsMember})
	link := sheet.Link() + "?sheet=" + feishutest.SheetID
	u.gets("sheet_list", obj{"spreadsheet": sheet.Link()}, "Sheet1 (200 rows, 20 columns) "+link)
	u.gets("sheet_write", obj{"spreadsheet": link, "start": "A1", "rows": [][]any{{"=1+1", -2, true, "+86 1"}, {nil, "a,b"}}}, "Wrote 2 rows from A1")
	u.use("sheet_write", obj{"spreadsheet": link, "start": "c3", "rows": [][]any{{"=B1*2"}}, "formulas": true})
	u.gets("sheet_append", obj{"spreadsheet": link, "rows": [][]any{{"end", 1}}}, "Appended 1 rows")
	equal(u.world, "the cells", strings.Join(u.feishu.Cells(sheet), " "), `["=1+1",-2,"true","+86 1"] ["","a,b","",""] [null,null,{"text":"=B1*2","type":"formula"}] ["end",1]`)
	u.gets("sheet_read", obj{"spreadsheet": link, "range": "A1:B2"}, "Sheet1 A1:B2 "+link+"\n=1+1,-2\n,\"a,b\"")
	u.gets("sheet_read", obj{"spreadsheet": link, "sheet": "Nope"}, "there is no such sheet", "Sheet1")
	u.gets("sheet_read", obj{"spreadsheet": link, "range": "A300:B400"}, "has only 200 rows")

	rows := make([][]any, 5002)
	for i := range rows {
		rows[i] = []any{"", i}
	}
	u.gets("sheet_append", obj{"spreadsheet": link, "rows": rows}, "Appended 5002 rows")
	cells := u.feishu.Cells(sheet)
	equal(u.world, "the appended rows", fmt.Sprint(len(cells), cells[4], cells[len(cells)-1]), `5006["",0]["",5001]`)
	u.gets("sheet_read", obj{"spreadsheet": link}, "\n,195\n[the sheet has 5006 rows; go on with the range A201:T400]")
	u.gets("sheet_write", obj{"spreadsheet": link, "start": "B1", "rows": [][]int{slices.Repeat([]int{4}, 130)}}, "Wrote 1 rows")
	equal(u.world, "the wide row", u.feishu.Cells(sheet)[0], `["=1+1"`+strings.Repeat(",4", 130)+"]")
}

func tryCalendar(u *officeUser) {
	u.gets("calendar_create_event", obj{"title": "Review", "start": "2027-03-01 09:30", "location": "Room 4"}, "Created 2027-03-01 09:30 to 2027-03-01 10:30 Review Room 4 https://applink")
	u.contains(string(u.feishu.Calls("/events")[0].Body), `"timestamp":"1803864600"`)
	u.gets("calendar_create_event", obj{"title": "Off", "start": "2027-02-28"}, "Created 2027-02-28 all day Off")
	u.gets("calendar_create_event", obj{"title": "Fair", "start": "2027-03-30", "end": "2027-04-02"}, "Created 2027-03-30 to 2027-04-02 all day Fair")
	u.gets("calendar_create_event", obj{"title": "Odd", "start": "2027-03-02 10:00", "end": "2027-03-02 09:00"}, "before it starts")
	// Feishu's whole days are UTC's, so the day before reaches into this one.
	u.lacks(u.gets("calendar_agenda", obj{"from": "2027-03-01"}, "+08:00", "09:30 to 2027-03-01 10:30 Review"), "Off", "Fair")
	equal(u.world, "an event across two views", strings.Count(u.gets("calendar_agenda", obj{"from": "2027-03-01", "days": 90}, "Review"), "Fair"), 1)
	tryMeetings(u)
}

func tryTasks(u *officeUser) {
	link := u.match(`Created File taxes, due 2027-03-01 \(id \w+\) (\S+)`, u.use("task_create", obj{"title": "File taxes", "due": "2027-03-01"}))
	u.gets("task_create", obj{"title": "Call", "due": "2027-03-01 09:30", "assignees": []string{"me", "Name-lee"}}, "due 2027-03-01 09:30")
	u.contains(string(u.feishu.Calls("task/v2/tasks")[1].Body), `"timestamp":"1803864600000"`, `"id":"ou_lee"`)
	u.use("task_create", obj{"title": "Theirs", "assignees": []string{fsOwner}})
	u.lacks(u.gets("task_list", obj{}, "File taxes", "Call"), "Theirs")
	u.gets("task_complete", obj{"task": link}, "Completed File taxes")
	u.lacks(u.gets("task_list", obj{}, "Call"), "File taxes")
	u.lacks(u.gets("task_list", obj{"completed": true}, "File taxes"), "Call")
}

func TestFeishuToolsAreStubsInFeishuAndAbsentElsewhere(t *testing.T) {
	w := newWorld(t).start()
	c := w.feishuChat(fsMember)
	c.ask("hello")
	for _, tool := range feishuTools() {
		w.contains(w.lastRequest().System, "- "+tool.Name+": ")
		equal(w, tool.Name+" is loaded at first", w.lastRequest().Has(tool.Name), false)
	}
	w.contains(c.ask(`load_tools {"query":"list wiki spaces"}`), "Loaded feishu")
	equal(w, "it is loaded", w.lastRequest().Has("feishu_wiki_list_spaces"), true)

	w.run("pair", "link", fmt.Sprint("telegram:", tgMember), "feishu:cli_test:"+fsMember) // not even for the same person
	for _, ask := range []func(string) string{w.telegramChat(tgMember).ask, w.asker("agent", "owner").ask, func(text string) string { return w.run("ask", text) }} {
		ask(`load_tools {"query":"list wiki spaces"}`)
		w.lacks(string(w.lastRequest().Body), "feishu_")
		ask(`load_tools {"tools":["feishu_wiki_list_spaces"]}`)
		w.contains(w.lastRequest().Results()[0], "There is no tool")
		ask(`feishu_wiki_list_spaces {}`)
		w.contains(strings.ToLower(w.lastRequest().Results()[0]), "no tool")
	}
	direct := w.toolClient("script", "owner")
	w.lacks(strings.Join(direct.toolNames(), " "), "feishu_")
	_, failed := direct.call("feishu_wiki_list_spaces", obj{})
	equal(w, "a direct call failed", failed, true)
	equal(w, "calls to Feishu", len(w.feishu.Calls("wiki"))+len(w.feishu.Calls("oauth")), 0)
}
