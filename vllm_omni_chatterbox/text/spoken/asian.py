"""Chinese, Japanese and Korean."""

from vllm_omni_chatterbox.text.spoken.grammar import (
    READ,
    READ_AMOUNT,
    Grammar,
    Match,
    Rule,
    after,
    before,
    compiled,
    table,
)

_CHINESE_MEASURES = (
    "个|個|只|位|本|张|張|条|條|件|次|天|年(?!级|級)|周|岁|歲|点|點|小时|小時|分钟|"
    "分鐘|秒|块|塊|元|名|人|家|辆|輛|台|杯|瓶|碗|份|种|種|"
    "双|雙|对|套|间|把|支|片|颗|粒|篇|首|部|场|遍|倍|斤|公斤|公里|千|百|万|萬|亿|億|"
    "米|克|升|吨|毫|厘米|美元|欧元|英镑|口|头|匹|座|架|封|句|平"
)
_KOREAN_COUNTERS = (
    " ?(?:개(?!월|국|년)|명|살|마리|권|잔|병|장|대|시간|시(?!즌)|번째|가지|그릇|켤레|송이|벌|채|사람|달(?!러)|군데|곳)"
)


class Chinese(Grammar):
    space = ""
    names = table(
        ". 点; @ at; _ 下划线; / 斜杠; - 杠; : 冒号; + 加; ± 正负; & 和; % 百分号; # 编号;"
        " = 等于; × 乘; ÷ 除以; ^ 的指数;"
        "< 小于; > 大于; ≤ 小于等于; ≥ 大于等于; ≈ 约; ≠ 不等于; √ 根号"
    )
    pads_hours = False
    range_word, ratio_word, per = "到", "比", "每{1}{0}"
    currencies = table("$ 美元; ¥ 元; CNY 元")
    units = table("kg 公斤; ‰ 千分之{}")
    scales = table("万 万; 亿 亿; 万亿 万亿; 千 千; 百万 百万; 千万 千万; 萬 萬; 億 億")
    code_cues = "[号號]?[码碼]|[编单账帐卡尾证学工][号號]|邮编|房[间間号號]|pin|id|qq"
    phone_cues = "电话|電話|手机号?|手機|热线|传真|拨打|致电|tel"
    cue_fillers = "是|为|為"
    ratio_cues = "的?(?:比例|比分|比率)[为是]?"

    def idioms(self) -> list[Rule]:
        return [
            Rule(
                r"(?<![\d.])(\d{4})(?: ?[-–~～] ?(\d{4}))?(?= ?(?:年|学年|财年|赛季))", _years, "年|赛季", READ_AMOUNT
            ),
            Rule(
                r"(?<![\d.])(?:\d{3,4}(?=号?房间|室)|[06-9][05](?=后(?![，。,面])))",
                lambda m, _: self.digits(m[0]),
                "[房室后]",
            ),
            Rule(r"(?<![\d.])0([1-9])(?=[月日号號点时])", lambda match, _: self.digits(match[1]), "0"),
            Rule(rf"(?<=[\d{READ_AMOUNT}][^\W\d])[-–~～](?=[\d{READ_AMOUNT}])", _until, "[-–~～]"),
        ]

    def cardinal(self, number: int, form: str = "") -> str:
        """By hand, because CLDR's rules lose the zero of numbers such as 100,100,000."""
        if number <= 0:
            return "负" + self.cardinal(-number) if number else "零"
        words = _in_myriads(number)
        return words[1:] if words.startswith("一十") else words

    def ordinal(self, number: int) -> str:
        return "第" + self.cardinal(number)

    def year(self, number: int) -> str:
        return self.digits(str(number))

    def is_year(self, number: int, before: str, after: str) -> bool:
        return False  # it has 年 after it

    def is_counted(self, after: str) -> bool:
        return bool(compiled(f" ?(?:{_CHINESE_MEASURES})").match(after))

    def count(self, number: int, before: str, after: str) -> str:
        return (
            "两"
            if number == 2 and self.is_counted(after) and not before.rstrip().endswith("第")
            else self.cardinal(number)
        )

    def fraction(self, whole: int | None, top: int, bottom: int, noun: str) -> str | None:
        return f"{self.cardinal(whole) + '又' if whole else ''}{self.cardinal(bottom)}分之{self.cardinal(top)}{noun}"

    def date(self, day: int, month: int, year: str, before: str) -> str:
        return f"{year and year + '年'}{self.cardinal(month)}月{self.cardinal(day)}日"

    def clock(self, hour: int, minute: int, second: int | None, after: str) -> str:
        words = self.count(hour, "", "点") + "点"
        if minute or second:
            words += f"{'零' if 0 < minute < 10 else ''}{self.cardinal(minute)}{'' if after[:1] == '分' else '分'}"
        return words + (f"{self.cardinal(second)}秒" if second else "")


def _in_myriads(number: int) -> str:
    for size, name in ((10**8, "亿"), (10**4, "万"), (1000, "千"), (100, "百"), (10, "十")):
        if number >= size:
            high, low = divmod(number, size)
            return _in_myriads(high) + name + ("零" if 0 < low < size // 10 else "") + _in_myriads(low)
    return " 一二三四五六七八九"[number].strip()


def _years(match: Match, chinese: Chinese) -> str | None:
    is_a_span = compiled("年的?(?:历史|歷史|文明|之久|时间)").match(after(match)) or compiled(
        r"(?:长达|超过|已有|距今|持续)了?\Z"
    ).search(before(match))
    if int(match[1]) >= 2200 or is_a_span and int(match[1]) % 100 == 0:
        return None
    return "到".join(chinese.digits(year) for year in match.groups() if year)


def _until(match: Match, chinese: Chinese) -> str | None:
    return "到" if before(match)[-1] in "年月日号點点时分岁元天" else None


class Japanese(Grammar):
    space = ""
    pads_hours = False
    range_word, ratio_word = "から", "対"
    currencies = table("$ ドル; ¥ 円")
    scales = table("万 万; 億 億; 兆 兆")
    code_cues, phone_cues, cue_fillers = "番号|コード|pin|id|〒", "電話|tel", "は"
    ratio_cues = "比率?"

    def date(self, day: int, month: int, year: str, before: str) -> str:
        return f"{year and year + '年'}{self.cardinal(month)}月{self.cardinal(day)}日"

    def clock(self, hour: int, minute: int, second: int | None, after: str) -> str:
        parts = ((minute, "分"), (second, "秒"))
        return f"{self.cardinal(hour)}時" + "".join(self.cardinal(number) + unit for number, unit in parts if number)


class Korean(Grammar):
    pads_hours = False
    range_word, ratio_word = "에서", "대"
    currencies = table("$ 달러; KRW 원; ¥ 엔")
    scales = table("만 만; 억 억; 조 조")
    code_cues, phone_cues, cue_fillers = "번호|코드|pin|id", "전화|tel", "는|은"
    ratio_cues = "비율"

    def gap(self, neighbour: str) -> str:
        """Counters and particles join the number."""
        return " " if neighbour.isascii() and neighbour.isalnum() or neighbour in (READ, READ_AMOUNT) else ""

    def count(self, number: int, before: str, after: str) -> str:
        if number in (6, 10) and after.startswith("월"):
            return "유" if number == 6 else "시"
        if not 0 < number < 100 or not compiled(_KOREAN_COUNTERS).match(after) or before.rstrip().endswith("제"):
            return self.cardinal(number)
        if after.startswith("대") and (number % 10 == 0 or after[1:].lstrip()[:1].isdecimal()):  # an age, or a score
            return self.cardinal(number)
        words = (
            "첫"
            if number == 1 and after.lstrip().startswith("번째")
            else self.cardinal(number, "cardinal-native-attributive")
        )
        return words if after.startswith(" ") else words + " "

    def date(self, day: int, month: int, year: str, before: str) -> str:
        name = {6: "유", 10: "시"}.get(month) or self.cardinal(month)
        return self.join(year and year + "년", name + "월", self.cardinal(day) + "일")

    def clock(self, hour: int, minute: int, second: int | None, after: str) -> str:
        hours = self.count(hour, "", "시") if hour <= 12 else self.cardinal(hour) + " "
        parts = ((minute, "분"), (second, "초"))
        return self.join(hours + "시", *(f"{self.cardinal(number)} {unit}" for number, unit in parts if number))
