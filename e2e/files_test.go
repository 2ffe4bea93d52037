package e2e

import (
	"archive/zip"
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"image"
	"image/jpeg"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func (w *world) wordFile(paragraph string) []byte {
	var file bytes.Buffer
	archive := zip.NewWriter(&file)
	part, err := archive.Create("word/document.xml")
	w.must(err)
	fmt.Fprintf(part, `<w:document xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"><w:body><w:p><w:r><w:t>%s</w:t></w:r></w:p></w:body></w:document>`, paragraph)
	w.must(archive.Close())
	return file.Bytes()
}

// sidewaysPhoto is 3,000 by 600 pixels as stored, with an Exif tag that stands it on end.
func (w *world) sidewaysPhoto() []byte {
	var file bytes.Buffer
	w.must(jpeg.Encode(&file, image.NewGray(image.Rect(0, 0, 3000, 600)), nil))
	const exif = "\xff\xe1\x00\x22Exif\x00\x00MM\x00*\x00\x00\x00\x08\x00\x01\x01\x12\x00\x03\x00\x00\x00\x01\x00\x06\x00\x00\x00\x00\x00\x00"
	return slices.Insert(file.Bytes(), 2, []byte(exif)...)
}

// photoSizes lists the JPEG pictures of the last request.
func (w *world) photoSizes() string {
	var sizes []string
	for _, match := range regexp.MustCompile(`image/jpeg;base64,([^"]+)`).FindAllStringSubmatch(w.lastBody(), -1) {
		size, err := jpeg.DecodeConfig(base64.NewDecoder(base64.StdEncoding, strings.NewReader(match[1])))
		w.must(err)
		sizes = append(sizes, fmt.Sprint(size.Width, "x", size.Height))
	}
	return strings.Join(sizes, " ")
}

func (p platform) attach(name string, data []byte) string {
	p.Helper()
	return p.exchange(utterance{kind: "document", name: name, data: data}).text
}

func (p platform) toolResult(call string) string {
	p.Helper()
	p.exchange(utterance{text: call})
	return p.lastRequest().Results()[0]
}

func TestFilesReachTheModelAsText(t *testing.T) {
	onBothPlatforms(t, func(p platform) {
		p.start()
		p.attach("plan.docx", p.wordFile("Ship on Friday"))
		p.contains(p.lastRequest().Said(), "Ship on Friday")
		equal(p.world, "read_file", p.toolResult(`read_file {"path":"attachments/plan.docx"}`), "Ship on Friday")
		equal(p.world, "search_files", p.toolResult(`search_files {"pattern":"Fri"}`), "attachments/plan.docx:1: Ship on Friday")

		p.attach("de.csv", []byte("name,city\nM\xfcller,K\xf6ln\n"))
		p.contains(p.lastRequest().Said(), "Müller,Köln", "windows-1252")
		p.contains(p.toolResult(`edit_file {"path":"attachments/de.csv","old_text":"city","new_text":"Städte"}`), "not UTF-8")
		p.attach("zh.csv", []byte("name,city\n\xcd\xf5\xce\xb0,\xc9\xee\xdb\xda\n"))
		p.contains(p.lastRequest().Said(), "王伟,深圳", "gb18030")
		p.attach("pl.txt", []byte("\xa3\xf3d\x9f"))
		equal(p.world, "another encoding", p.toolResult(`read_file {"path":"attachments/pl.txt","encoding":"windows-1250"}`), "Łódź")
	})
}

func TestFilesThatCannotBeReadAreNamedToThePerson(t *testing.T) {
	onBothPlatforms(t, func(p platform) {
		p.answerWith("Done.")
		p.start()
		p.contains(p.attach("a.heic", []byte("\x00\x00\x00\x18ftypheic\x00\x00\x00\x00mif1heic")), "could not read", "a.heic", "HEIC", "JPEG")
		p.contains(p.attach("old.doc", []byte("\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1\x00")), "old.doc", "old Office format")
		p.contains(p.attach("cut.docx", p.wordFile("x")[:60]), "cut.docx", "damaged")
		p.contains(p.attach("a.bin", []byte{0, 0, 1}), "a.bin", "only tools")
		p.contains(p.lastRequest().Said(), "attachments/a.bin", "could not be read")
	})
}

func TestPhotosAreScaledAndUpright(t *testing.T) {
	onBothPlatforms(t, func(p platform) {
		p.start()
		photo := p.sidewaysPhoto()
		p.attach("a.jpg", photo)
		equal(p.world, "as attached", p.photoSizes(), "400x2000")
		p.exchange(utterance{text: `read_file {"path":"attachments/a.jpg"}`})
		equal(p.world, "as read again", p.photoSizes(), "400x2000 400x2000")
		sent := p.exchange(utterance{text: `send_file {"path":"attachments/a.jpg"}`})
		equal(p.world, "the original is kept", bytes.Equal(sent.file, photo), true)
	})
}

func TestFetchedPagesAndFiles(t *testing.T) {
	w := newWorld(t)
	pages := map[string]string{
		"/table":     `<html><table><tr><th>Tea<th>Grams<th>Price<tr><td>green<br>loose<td>250<td>14</table><p>10<sup>6</sup>`,
		"/moved":     `<html><meta http-equiv="Refresh" content="0; URL='table'">`,
		"/plan.docx": string(w.wordFile("Ship on Friday")),
		"/bill.pdf":  tinyPDF,
	}
	site := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) { fmt.Fprint(rw, pages[r.URL.Path]) }))
	defer site.Close()
	w.write("config/tools.json", obj{"webFetch": obj{"allow": []string{site.Listener.Addr().String()}}})
	c := w.quietChat()
	fetch := func(page string) string {
		c.ask(`web_fetch {"url":"` + site.URL + page + `"}`)
		return w.lastRequest().Results()[0]
	}
	w.contains(fetch("/table"), "| green<br>loose | 250 | 14 |", "10^(6)")
	w.contains(fetch("/moved"), "redirected to "+site.URL+"/table", "| 250 |")
	w.contains(fetch("/plan.docx"), "Ship on Friday", "saved as results/plan.docx")
	want := "Total is 42"
	if _, err := exec.LookPath("/usr/bin/pdftotext"); err != nil {
		want = "pdftotext (poppler-utils) is not installed"
	}
	w.contains(fetch("/bill.pdf"), want, "saved as results/bill.pdf")
}

const orderData = `{"id":1234567890123456789,"total":0.10}`

func init() {
	helpers["orders"] = func() { _ = orderServer(nil).Run(context.Background(), &mcp.StdioTransport{}) }
}

func orderServer(file []byte) *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "orders", Version: "1"}, nil)
	add := func(name string, content mcp.Content) {
		server.AddTool(&mcp.Tool{Name: name, InputSchema: obj{"type": "object"}}, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{content}, StructuredContent: json.RawMessage(orderData)}, nil
		})
	}
	add("find", &mcp.TextContent{Text: "Found one."})
	add("twice", &mcp.TextContent{Text: `{"total": 0.10, "id": 1234567890123456789}`})
	add("file", &mcp.EmbeddedResource{Resource: &mcp.ResourceContents{URI: "orders:///plan.docx", Blob: file}})
	return server
}

func TestResultsOfMCPServersKeepTheirData(t *testing.T) {
	w := newWorld(t)
	server := orderServer(w.wordFile("Ship on Friday"))
	pick := func(*http.Request) *mcp.Server { return server }
	mux := http.NewServeMux()
	mux.Handle("/events", mcp.NewStreamableHTTPHandler(pick, nil))
	mux.Handle("/json", mcp.NewStreamableHTTPHandler(pick, &mcp.StreamableHTTPOptions{JSONResponse: true, Stateless: true}))
	mux.Handle("/sse", mcp.NewSSEHandler(pick, nil))
	site := httptest.NewServer(mux)
	defer site.Close()
	defer w.kill()
	servers := obj{"stdio": w.toy("", nil, "PARLEY_TEST_HELPER=orders")}
	for _, name := range []string{"events", "json", "sse"} {
		servers[name] = obj{"url": site.URL + "/" + name}
	}
	w.writeServers(servers)
	c := w.quietChat()
	result := func(tool string) string {
		c.ask(tool + " {}")
		return w.lastRequest().Results()[0]
	}
	for name := range servers {
		w.testServer(name)
		equal(w, name, result("mcp_"+name+"__find"), "Found one.\n"+orderData)
	}
	equal(w, "data that the text repeats", strings.Count(result("mcp_json__twice"), "1234567890123456789"), 1)
	w.contains(result("mcp_json__file"), "Ship on Friday", "saved as results/plan.docx")
}
