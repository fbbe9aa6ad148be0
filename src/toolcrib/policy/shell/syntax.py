"""The simple commands that a script spells out.

tree-sitter says where commands, keywords and substitutions start. It sometimes parts from bash and reports no
error, so a cursor follows it, and any text that the cursor cannot account for makes the script undecided.
"""

import re

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from toolcrib.policy.cel.values import UndecidedError
from toolcrib.policy.shell.builtins import check_test, check_variable
from toolcrib.policy.shell.scanning import Scanner
from toolcrib.policy.shell.words import EVALUATED, GAP, UNREAD, Budget, Command, Word, need

_BASH = Language(tree_sitter_bash.language())
_JOINING = {"list", "pipeline", "negated_command", "redirected_statement", "heredoc_redirect"}
_CLAUSES = {"do_group", "elif_clause", "else_clause", "case_item"}
_COMPOUND = {"subshell", *(f"{each}_statement" for each in ("compound", "if", "while", "for", "case"))}
_TOKEN = re.compile(
    r";;&|;;|;&|&&|\|[|&]?|[;)]|&(?!>)|\((?!\()|[!{](?=[ \t\n])"
    r"|(?:if|then|elif|else|fi|for|in|while|until|do|done|case|esac|\})(?![^ \t\n;&|()<>])"
)
_BLANKS = re.compile(r"(?:[ \t]|\\\n)*+")
_COMMENT = re.compile(r"(?<![^ \t\n;&|(])#[^\n]*")
_END = re.compile(r"[\n;|)#]|&(?!>)|\Z")
_REDIRECT = re.compile(r"([0-9]{0,9})(<<<|<<-?|[<>]&|>>|>\||<>|[<>](?!\())|&>>?")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)\+?=", re.ASCII)
_DELIMITER = re.compile(r"""(?:(['"])([\w .!-]+)\1|(\\?)(\w[\w.-]*))(?=[ \t\n;&|<>])""")
_REST_OF_LINE = re.compile(r"(?:[^\\\n]|\\.)*+\n", re.DOTALL)
_IN_TEST = re.compile(r"(?:[ \t]|\\\n|&&|\|\|?|[()]|[<>](?!\())*+")
_CAT = re.compile(r"""\$\(\s*cat +<<-? *['"]?\w+['"]?\n""")


def read(text: str, budget: Budget, depth: int) -> list[Command]:
    budget.spend(depth, chars=len(text))
    need(not re.search(r"[\0\x01\x7f]", text))  # bash drops these, or marks its own quoting with them.
    return _Script(text, budget, depth).read()


class _Script(Scanner):
    def __init__(self, text: str, budget: Budget, depth: int) -> None:
        super().__init__(f"{text}\n", budget, depth)
        # One byte for each character, and nothing that only tree-sitter takes for a space.
        self._root = Parser(_BASH).parse(re.sub(r"[^\t\n -~]", "x", self.text).encode()).root_node
        self._found: list[Command] = []
        self._heredoc: tuple[int, int] | None = None
        """Where the text of one that has been read starts and ends, until the cursor has passed it."""

    def read(self) -> list[Command]:
        need(not self._root.has_error)
        self._walk(self._root.children)
        self._skip_to(len(self.text))
        need(not self._heredoc)
        return self._found

    def backticks(self, script: str) -> None:
        self._found += read(script, self.budget, self.depth + 1)

    def substitution(self) -> str:
        start, first, outer = self.at, len(self._found), self._heredoc
        node = self._root.named_descendant_for_byte_range(start, start + 2)
        if not node or not node.type.endswith("_substitution") or node.children[0].end_byte != start + 2:
            raise UndecidedError(UNREAD)
        self.at, self._heredoc = start + 2, None
        self._walk(node.children[1:])
        need(self.at == node.end_byte and self.text[self.at - 1] == ")" and not self._heredoc)
        self._heredoc = outer
        is_cat = _CAT.match(self.text, start) and len(self._found) == first + 1
        stdin = self._found[first].stdin if is_cat else None
        return stdin.shape.rstrip("\n") if stdin and stdin.is_known else GAP

    def _walk(self, nodes: list[Node], words: frozenset[Node] = frozenset()) -> None:
        """`words` are those that are no commands: a loop's variable and items, and what a `case` compares."""
        self.depth += 1
        stack = nodes[::-1]  # A long list is a deep tree.
        while stack:
            node = stack.pop()
            self.budget.spend(self.depth, words=1)
            if node.end_byte <= self.at or node.type in ("comment", "heredoc_body", "heredoc_end", "\n"):
                continue
            if node.type in _JOINING or (node.start_byte < self.at and node.children):
                stack += node.children[::-1]
                continue
            self._skip_to(node.start_byte)
            if node in words:
                self.word()
            elif node.type in _COMPOUND or node.type in _CLAUSES or self.sees("[[ "):
                self._compound(node)
            elif node.is_named or self.sees("<<"):
                need(node.type != "c_style_for_statement", EVALUATED)
                self._simple()
            else:
                need(not self.sees("(("), EVALUATED)
                need(self.take(_TOKEN) and self.at == node.end_byte)
        self.depth -= 1

    def _skip_to(self, place: int) -> None:
        while self.at < place:
            if self.take(_BLANKS) and self.at < place and not self.take(_COMMENT):
                need(self.sees("\n"))
                self.at += 1
                if self._heredoc and self._heredoc[0] == self.at:
                    self.at, self._heredoc = self._heredoc[1], None
        need(self.at == place)

    def _compound(self, node: Node) -> None:
        first = len(self._found)
        if variable := node.child_by_field_name("variable"):
            check_variable(self.text[variable.start_byte : variable.end_byte])
        if self.sees("[[ ") and node.type not in _CLAUSES:
            self._test()
        else:
            words = [*node.children_by_field_name("value"), *filter(None, [variable])]
            self._walk(node.children, frozenset(words))
        if node.type not in _CLAUSES:
            rest = self._command()
            need(not rest.words)
            self._found += [Command([], [])] * bool(rest.files and len(self._found) == first)
            for each in self._found[first:] if rest.files else ():
                self.budget.spend(self.depth, words=len(rest.files))
                each.files.extend(rest.files)

    def _test(self) -> None:
        words = [self.word()]
        while self.take(_IN_TEST) and not self.sees("]]"):
            need(not self.sees("#"))
            words.append(self.word())
        need(self.word().text == "]]")
        check_test(words, is_keyword=True)

    def _simple(self) -> None:
        start = self.at
        command = self._command()
        need(self.at > start)
        if command.words or command.files:
            self._found.append(command)

    def _command(self) -> Command:
        words: list[Word] = []
        files: list[Word] = []
        stdin, is_export, may_go_on = None, False, True
        while self.take(_BLANKS) and not _END.match(self.text, self.at):
            if redirect := self.take(_REDIRECT):
                given = self._redirect(redirect[2] or ">", files)
                if int(redirect[1] or redirect[0][0] != "<") == 0:
                    stdin = given
                may_go_on &= bool(redirect[2])  # For dash, `&>` ends the command and another follows.
                continue
            start, assignment = self.at, _ASSIGNMENT.match(self.text, self.at)
            word = self.word()
            need(may_go_on and not (self.sees("<", ">") and word.text.endswith("}")))  # {name}>f assigns.
            if assignment and not words:
                check_variable(assignment[1])
            elif assignment and is_export and word.is_open:  # Here a value is not split.
                need("{" not in word.text.replace("${", ""))
                words.append(Word(word.text, assignment[0] + GAP))
            else:
                is_export |= not words and self.text[start : self.at] in ("export", "readonly")
                words.append(word)
        return Command(words, files, stdin)

    def _redirect(self, operator: str, files: list[Word]) -> Word | None:
        """Give the text that it feeds in, if any."""
        self.take(_BLANKS)
        if operator in ("<<", "<<-"):
            return self._read_heredoc(is_indented=operator == "<<-")
        need(not self.sees("#") and not (operator.endswith("&") and re.match(r"-[^ \t\n;&|)]", self._next())))
        word = self.word()
        if operator == "<<<":
            return word
        if operator.endswith("&"):
            need(re.fullmatch(r"[\w./-]+", word.shape))  # bash expands this word twice.
        if not (operator.endswith("&") and re.fullmatch(r"[0-9]+-?|-", word.shape)):
            files.append(word)
        return None

    def _next(self) -> str:
        return self.text[self.at : self.at + 2]

    def _read_heredoc(self, *, is_indented: bool) -> Word:
        delimiter, line = self.take(_DELIMITER), _REST_OF_LINE.match(self.text, self.at)
        if not delimiter or not line or self._heredoc:
            raise UndecidedError(UNREAD)
        name, indent = delimiter[2] or delimiter[4], "\t*" * is_indented
        # The first line that starts so must be the end, since within $() bash ends at `EOF)` too.
        last = re.compile(f"^{indent}{re.escape(name)}(.*)\n", re.MULTILINE).search(self.text, line.end())
        if not last or last[1]:
            raise UndecidedError(UNREAD)
        text = self.text[line.end() : last.start()]
        body = Word(text, text)
        if not (delimiter[1] or delimiter[3]):
            # Lines are joined before the end is looked for.
            joined = text.replace("\\\n", "")
            need(not text.endswith("\\\n") and not re.search(f"(?m)^{indent}{re.escape(name)}", joined))
            back, self.at = self.at, line.end()
            body, self.at = self.quoted(last.start()), back
            need(not is_indented or joined == text)
        self._heredoc = line.end(), last.end()
        return Word(text, re.sub(r"(?m)^\t+", "", body.shape) if is_indented else body.shape)
