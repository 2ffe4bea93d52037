package words

import "errors"

// A Failure is an error of our own that has both languages.
type Failure Phrase

func (f Failure) Error() string { return f.EN }

// In words it.
func (f Failure) In(language string) string { return Phrase(f).In(language) }

// Why words an error in a language, if it or one that it wraps can be.
func Why(err error, language string) string {
	var worded interface{ In(language string) string }
	if errors.As(err, &worded) {
		return worded.In(language)
	}
	return err.Error()
}

// Why a platform failed a call. The argument is what it said itself, which is English.
var (
	PlatformAway    = platformSaid("暂时无法连接平台，请稍后重试")
	PlatformBusy    = platformSaid("已达到平台的调用频率或额度上限，请稍后重试")
	PlatformRefused = platformSaid("平台拒绝了这个请求，详情见服务器日志")
	PlatformTooBig  = platformSaid("内容超过了平台的大小上限")
	PlatformCensors = platformSaid("内容未通过平台的安全审核")
	PlatformScope   = platformSaid("机器人缺少所需的权限，请联系管理员")
	PlatformClosed  = platformSaid("机器人无法访问该会话，可能已被移出、禁言或屏蔽")
)

func platformSaid(chinese string) Phrase { return Phrase{"%s", chinese + "%.0s"} }
