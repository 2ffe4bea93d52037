package feishu

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/parley/parley/internal/base/text"
)

const (
	scopeDocRead  = "docx:document:readonly"
	scopeDocWrite = "docx:document:write_only"
	scopeConvert  = "docx:document.block:convert"
	// maxDescendants is how many blocks one request may add.
	maxDescendants = 1000
)

func docTools() []spec {
	return []spec{
		define("doc", "read", "Read a doc as Markdown.", reads, "docs:document.content:read", (*user).readDoc),
		define("doc", "create", "Create a doc from Markdown.", writes, "docx:document:create "+scopeConvert+" "+scopeDocWrite, (*user).createDoc),
		define("doc", "append", "Append Markdown to a doc, or insert it after a block.", writes, scopeConvert+" "+scopeDocRead+" "+scopeDocWrite, (*user).appendDoc),
		define("doc", "list_blocks", "List a doc's blocks.", reads, scopeDocRead, (*user).listBlocks),
		define("doc", "get_block", "Get one block of a doc.", reads, scopeDocRead, (*user).getBlock),
		define("doc", "find_blocks", "Find a doc's blocks by their text.", reads, scopeDocRead, (*user).findBlocks),
		define("doc", "update_block", "Replace a block's text.", writes, scopeDocWrite, (*user).updateBlock),
		define("doc", "delete_blocks", "Delete blocks of a doc.", deletesOrShares, scopeDocRead+" "+scopeDocWrite, (*user).deleteBlocks),
	}
}

type docInput struct {
	Doc string `json:"doc" jsonschema:"link or token"`
}

// A block keeps all its fields, since each of the many kinds has its own.
type block struct {
	ID       string   `json:"block_id"`
	Parent   string   `json:"parent_id"`
	Children []string `json:"children"`
	fields   map[string]json.RawMessage
}

func (b *block) UnmarshalJSON(data []byte) error {
	type known block
	return errors.Join(json.Unmarshal(data, (*known)(b)), json.Unmarshal(data, &b.fields))
}

type textElement struct {
	Run struct {
		Content string `json:"content"`
	} `json:"text_run"`
}

// content returns the block's kind, which is the name of its one object field, and its text.
func (b block) content() (kind, said string) {
	for name, field := range b.fields {
		var body struct{ Elements []textElement }
		if field[0] == '{' && json.Unmarshal(field, &body) == nil {
			kind = name
			for _, e := range body.Elements {
				said += e.Run.Content
			}
		}
	}
	return kind, said
}

func blockLine(b block) string {
	kind, said := b.content()
	return fmt.Sprintf("%s [%s] %s", b.ID, kind, text.Line(said, 200))
}

func (u *user) readDoc(in docInput) (string, error) {
	doc, err := u.resolve(in.Doc, "docx")
	if err != nil {
		return "", err
	}
	got, err := get[struct{ Content string }](u, values("doc_token", doc.token, "doc_type", "docx", "content_type", "markdown"), "docs/v1/content")
	return doc.link() + "\n\n" + got.Content, err
}

type createDocInput struct {
	Title    string `json:"title"`
	Markdown string `json:"markdown,omitempty"`
	Folder   string `json:"folder,omitempty" jsonschema:"link or token"`
}

func (u *user) createDoc(in createDocInput) (string, error) {
	batches, err := u.convert(in.Markdown) // first, so that bad Markdown leaves no empty doc
	if err != nil {
		return "", err
	}
	made, err := post[struct {
		Document struct {
			ID string `json:"document_id"`
		}
	}](u, struct {
		Title  string `json:"title"`
		Folder string `json:"folder_token,omitempty"`
	}{in.Title, u.parse(in.Folder, "folder").token}, "docx/v1/documents")
	if err != nil {
		return "", err
	}
	doc := u.parse(made.Document.ID, "docx")
	if err := u.insert(doc, doc.token, -1, batches); err != nil {
		return "", fmt.Errorf("%s was created, but not filled: %w", doc.link(), err)
	}
	return "Created " + doc.link(), nil
}

// A blockBatch is one request's worth of whole top-level blocks.
type blockBatch struct {
	Children    []string                     `json:"children_id"`
	Descendants []map[string]json.RawMessage `json:"descendants"`
	Index       int                          `json:"index"`
}

// codeOrImage matches code, which is left alone, or the mark that makes a link an image.
var codeOrImage = regexp.MustCompile("(?s)(```.*?```|`[^`\n]*`)|!(\\[[^\\]\n]*\\]\\()")

func (u *user) convert(markdown string) (batches []blockBatch, err error) {
	if strings.TrimSpace(markdown) == "" {
		return nil, nil
	}
	// An image block would stay empty until its file is uploaded.
	converted, err := post[struct {
		Top    []string `json:"first_level_block_ids"`
		Blocks []block
	}](u, struct {
		Type    string `json:"content_type"`
		Content string `json:"content"`
	}{"markdown", codeOrImage.ReplaceAllString(markdown, "$1$2")}, "docx/v1/documents/blocks/convert")
	byID := map[string]block{}
	for _, b := range converted.Blocks {
		byID[b.ID] = b
	}
	for _, top := range converted.Top {
		var tree []map[string]json.RawMessage
		for ids := []string{top}; len(ids) > 0 && len(tree) <= maxDescendants; ids = ids[1:] {
			tree = append(tree, writable(byID[ids[0]]))
			ids = append(ids, byID[ids[0]].Children...)
		}
		if len(tree) > maxDescendants {
			return nil, fmt.Errorf("one table or list has more than %d blocks, which Feishu cannot add at once; split it", maxDescendants)
		}
		if n := len(batches); n == 0 || len(batches[n-1].Descendants)+len(tree) > maxDescendants {
			batches = append(batches, blockBatch{})
		}
		last := &batches[len(batches)-1]
		last.Children = append(last.Children, top)
		last.Descendants = append(last.Descendants, tree...)
	}
	return batches, err
}

// writable drops what the converter adds and the API refuses to be given.
func writable(b block) map[string]json.RawMessage {
	var table struct {
		Property map[string]json.RawMessage `json:"property"`
	}
	if json.Unmarshal(b.fields["table"], &table) == nil {
		delete(table.Property, "merge_info")
		b.fields["table"], _ = json.Marshal(table) // it came from JSON
	}
	delete(b.fields, "parent_id")
	return b.fields
}

// insert adds blocks below a parent at an index, or at the end for -1.
func (u *user) insert(doc target, parent string, index int, batches []blockBatch) error {
	added := 0
	for _, batch := range batches {
		batch.Index = index
		if index >= 0 {
			batch.Index += added
		}
		if _, err := post[ignored](u, batch, "docx/v1/documents/%s/blocks/%s/descendant", doc.token, parent); err != nil {
			return fmt.Errorf("%d top-level blocks were added; then: %w", added, err)
		}
		added += len(batch.Children)
	}
	return nil
}

func (u *user) block(doc target, id string) (block, error) {
	got, err := get[struct{ Block block }](u, nil, "docx/v1/documents/%s/blocks/%s", doc.token, id)
	return got.Block, err
}

// position returns a block's parent, and its index there.
func (u *user) position(doc target, id string) (parent block, index int, err error) {
	b, err := u.block(doc, id)
	if err == nil && b.Parent == "" {
		err = errors.New("that block is the doc itself")
	}
	if err == nil {
		parent, err = u.block(doc, b.Parent)
	}
	index = slices.Index(parent.Children, id)
	if err == nil && index < 0 {
		err = errors.New("the block has just been moved; list the blocks again")
	}
	return parent, index, err
}

type appendInput struct {
	docInput
	Markdown string `json:"markdown"`
	After    string `json:"after_block,omitempty" jsonschema:"a block id, or start; the default is the end"`
}

func (u *user) appendDoc(in appendInput) (string, error) {
	doc, err := u.resolve(in.Doc, "docx")
	parent := block{ID: doc.token}
	index := -1
	if in.After == "start" {
		index = 0
	} else if in.After != "" && err == nil {
		parent, index, err = u.position(doc, in.After)
		index++
	}
	if err != nil {
		return "", err
	}
	batches, err := u.convert(in.Markdown)
	if err != nil || len(batches) == 0 {
		return "", cmp.Or(err, errors.New("the Markdown is empty"))
	}
	return "Added to " + doc.link(), u.insert(doc, parent.ID, index, batches)
}

type listBlocksInput struct {
	docInput
	paged
}

func (u *user) listBlocks(in listBlocksInput) (string, error) {
	doc, err := u.resolve(in.Doc, "docx")
	if err != nil {
		return "", err
	}
	blocks, next, err := list[block](u, in.PageToken, 200, 200, nil, "docx/v1/documents/%s/blocks", doc.token)
	return doc.link() + "\n" + lines(blocks, next, blockLine), err
}

type blockInput struct {
	docInput
	Block string `json:"block_id"`
}

func (u *user) getBlock(in blockInput) (string, error) {
	doc, err := u.resolve(in.Doc, "docx")
	if err != nil {
		return "", err
	}
	b, err := u.block(doc, in.Block)
	kind, said := b.content()
	return fmt.Sprintf("%s#%s [%s] parent %s, children %v\n%s", doc.link(), b.ID, kind, b.Parent, b.Children, said), err
}

type findInput struct {
	docInput
	Text string `json:"text"`
}

func (u *user) findBlocks(in findInput) (string, error) {
	doc, err := u.resolve(in.Doc, "docx")
	if err != nil {
		return "", err
	}
	blocks, _, err := list[block](u, "", 0, 500, nil, "docx/v1/documents/%s/blocks", doc.token)
	blocks = slices.DeleteFunc(blocks, func(b block) bool {
		_, said := b.content()
		return !strings.Contains(strings.ToLower(said), strings.ToLower(in.Text))
	})
	return doc.link() + "\n" + lines(blocks, "", blockLine), err
}

type updateBlockInput struct {
	blockInput
	Text string `json:"text" jsonschema:"plain text"`
}

func (u *user) updateBlock(in updateBlockInput) (string, error) {
	doc, err := u.resolve(in.Doc, "docx")
	if err != nil {
		return "", err
	}
	var body struct {
		Update struct {
			Elements [1]textElement `json:"elements"`
		} `json:"update_text_elements"`
	}
	body.Update.Elements[0].Run.Content = in.Text
	_, err = send[ignored](u, http.MethodPatch, nil, body, "docx/v1/documents/%s/blocks/%s", doc.token, in.Block)
	return "Updated " + doc.link() + "#" + in.Block, err
}

type deleteBlocksInput struct {
	docInput
	Blocks []string `json:"block_ids"`
}

// deleteBlocks looks each block up just before it goes, since Feishu deletes by position.
func (u *user) deleteBlocks(in deleteBlocksInput) (string, error) {
	doc, err := u.resolve(in.Doc, "docx")
	if err != nil {
		return "", err
	}
	err = inBatches(in.Blocks, 1, "blocks", func(id []string, _ int) error {
		parent, index, err := u.position(doc, id[0])
		if err == nil {
			span := json.RawMessage(fmt.Sprintf(`{"start_index":%d,"end_index":%d}`, index, index+1))
			_, err = send[ignored](u, http.MethodDelete, nil, span, "docx/v1/documents/%s/blocks/%s/children/batch_delete", doc.token, parent.ID)
		}
		return err
	})
	return fmt.Sprintf("Deleted %d blocks of %s", len(in.Blocks), doc.link()), err
}
