//go:build interop && linux

package e2e

import (
	"bytes"
	"image/png"
	"os/exec"
	"strings"
	"testing"

	modeltest "github.com/parley/parley/internal/fake/model"
)

const (
	makeSheet = `
import io, sys, openpyxl
book, file = openpyxl.Workbook(), io.BytesIO()
for row in [("城市", "销售额"), ("北京", 120), ("上海", 95), ("深圳", -30)]: book.active.append(row)
book.save(file)
sys.stdout.buffer.write(file.getvalue())`

	// chartSheet chooses no font. A character with no glyph is a warning, which would be in its output.
	chartSheet = `python3 - <<'END'
import pandas, matplotlib.pyplot as plt
sheet = pandas.read_excel("attachments/销售.xlsx")
sheet.plot.bar(x="城市", y="销售额", title="各城市销售额", rot=0)
plt.savefig("销售图.png")
print("total", sheet["销售额"].sum())
END`
)

func TestInteropChartThisSheetAndSendIt(t *testing.T) {
	onBothPlatforms(t, func(p platform) {
		p.needBubblewrap()
		sheet, err := exec.Command("/usr/bin/python3", "-I", "-c", makeSheet).Output()
		p.need("python3-openpyxl", err)
		p.model.Script(func(r modeltest.Request) modeltest.Reply {
			if results := r.Results(); len(results) > 0 {
				return modeltest.Reply{Text: results[0] + "![销售图](sandbox:/workspace/销售图.png)"}
			} else if strings.Contains(r.Said(), "画成图") {
				return modeltest.Reply{Calls: []modeltest.Call{{Name: "shell", Arguments: toJSON(obj{"command": chartSheet})}}}
			}
			return modeltest.Reply{Text: "收到"}
		})
		p.start()
		p.attach("销售.xlsx", sheet)
		p.contains(p.lastRequest().System, "The shell has no network.", "python3 (matplotlib pandas openpyxl", "CJK font: Noto Sans CJK JP.")
		equal(p.world, "the answer", p.exchange(utterance{text: "把这个表画成图发给我"}).text, "total 185\n销售图")
		p.eventually("the chart", func() bool { return len(p.bubbles(aMember)) == 3 })
		chart, err := png.DecodeConfig(bytes.NewReader(p.bubbles(aMember)[2].file))
		p.must(err)
		equal(p.world, "its width", chart.Width, 640)
		report, _, _ := p.try("", "doctor")
		p.contains(report, "charts and documents")
		p.lacks(report, "lacks python3", "python3-matplotlib", "python3-pandas", "fonts-noto-cjk", "could not be tried")
	})
}
