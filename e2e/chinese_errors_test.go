package e2e

import (
	"strings"
	"testing"

	telegramtest "github.com/parley/parley/internal/fake/telegram"
)

func TestPlatformErrorsReachAChineseUserInChinese(t *testing.T) {
	w := newWorld(t)
	w.set("telegram", obj{"language": "zh"})
	c := w.start().telegramChat(tgMember)
	c.ask(`write_file {"path":"a.txt","content":"x"}`)
	for wanted, fault := range map[string]telegramtest.Fault{
		"无法发送 a.txt：内容超过了平台的大小上限。":       {Code: 413, Description: "Request Entity Too Large"},
		"无法发送 a.txt：平台拒绝了这个请求，详情见服务器日志。": {Code: 400, Description: "Bad Request: wrong file"},
	} {
		w.failTelegram("sendDocument", &fault)
		c.say(`send_file {"path":"a.txt"}`)
		c.await(wanted)
		w.awaitLog(fault.Description)
	}
	for wanted, fault := range map[string]telegramtest.Fault{
		"不允许机器人下载超过 20 MiB 的文件": {Code: 400, Description: "Bad Request: file is too big"},
		"暂时无法连接平台":              {Code: 502, Description: "Bad Gateway"},
	} {
		w.failTelegram("getFile", &fault)
		w.telegram.Say(telegramtest.Incoming{From: tgMember, Text: "看看", Fields: telegramtest.Fields{
			"document": obj{"file_id": "f", "file_unique_id": "u", "file_name": "b.txt"}}})
		w.contains(strings.Split(c.await(wanted), "\n")[0], wanted)
	}
}
