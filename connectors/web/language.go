package web

import (
	"cmp"
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/parley/parley/internal/base/words"
)

const languageCookie = "parley_language"

type languageKey struct{}

// withLanguage takes the reader's own choice, or else their browser's.
func withLanguage(r *http.Request) context.Context {
	tag, _, _ := strings.Cut(r.Header.Get("Accept-Language"), ",")
	if chosen, err := r.Cookie(languageCookie); err == nil {
		tag = chosen.Value
	}
	return context.WithValue(r.Context(), languageKey{}, tag)
}

func language(ctx context.Context) string {
	tag, _ := ctx.Value(languageKey{}).(string)
	return tag
}

// t formats a phrase in the reader's language.
func t(ctx context.Context, en, zh string, args ...any) string {
	return words.Phrase{EN: en, ZH: zh}.In(language(ctx), args...)
}

func (c *Console) switchLanguage(w http.ResponseWriter, r *http.Request) {
	cookie := c.cookie(t(r.Context(), "zh", "en"), 365*24*time.Hour)
	cookie.Name = languageCookie
	http.SetCookie(w, cookie)
	http.Redirect(w, r, ownPath(r.PostFormValue("next")), http.StatusSeeOther)
}

// terms has the Chinese for the fixed words that pages show as they are in English.
var terms = map[string]string{
	"owner": "管理员", "member": "成员", "guest": "访客", "none": "无", "blocked": "已屏蔽",
	"off": "已关闭", "starting": "启动中", "running": "运行中", "failing": "故障", "paused": "已暂停", "elsewhere": "在其他节点",
	"connected": "已连接", "idle": "空闲", "failed": "失败", "disabled": "已停用", "invalid": "无效",
	"ok": "成功", "error": "出错", "timeout": "超时", "stopped": "已停止", "panic": "崩溃", "unavailable": "不可用", "refused": "被拒绝", "not run": "未运行",
	"allowed": "已允许", "approved": "已批准", "confirmed": "已确认", "denied": "已拒绝", "not asked": "未询问", "no failure": "无故障",
}

func term(ctx context.Context, word string) string {
	return t(ctx, "%[1]s", "%[2]s", word, cmp.Or(terms[word], word))
}
