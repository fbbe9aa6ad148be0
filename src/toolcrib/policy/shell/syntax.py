"""The simple commands that a script spells out.

tree-sitter says where commands, keywords and substitutions start. It sometimes parts from bash and reports no
error, so a cursor follows it, and any text that the cursor cannot account for makes the script undecided.
"""

import re
from time import thread_time

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from toolcrib.policy.cel.values import UndecidedError
from toolcrib.policy.shell.builtins import check_test, check_variable
from toolcrib.policy.shell.heredocs import Heredoc, heredoc_at, without_heredocs
from toolcrib.policy.shell.scanning import Scanner
from toolcrib.policy.shell.words import EVALUATED, GAP, TOO_LARGE, UNREAD, Budget, Command, Word, need

_BASH = Language(tree_sitter_bash.language())
_MOST_SECONDS, _CHUNK = 1, 1024
"""Of processor time, since tree-sitter can take far longer than linear time over errors."""
_JOINING = {"list", "pipeline", "negated_command", "redirected_statement"}
_CLAUSES = {"do_group", "elif_clause", "else_clause", "case_item"}
_COMPOUND = {"subshell", *(f"{each}_statement" for each in ("compound", "if", "while", "for", "case"))}
_TOKEN = re.compile(
    r";;&|;;|;&|&&|\|[|&]?|[;)]|&(?!>)|\((?!\()|[!{](?=[ \t\n])"
    r"|(?:if|then|elif|else|fi|for|in|while|until|do|done|case|esac|\})(?![^ \t\n;&|()<>])"
)
# A continued line can join two operators into another, as `(` and `(` into `((`.
_BLANKS = re.compile(r"(?:[ \t]|(?<![<>(])(?<![^&]&)\\\n)*+")
_COMMENT = re.compile(r"(?<![^ \t\n;&|(])#[^\n]*")
_END = re.compile(r"[\n;|)#]|&(?!>)|\Z")
_REDIRECT = re.compile(r"([0-9]{0,3})(<<<|<<-?|[<>]&|>>|>\||<>|[<>](?!\())|&>>?")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)\+?=", re.ASCII)
_SPACE = re.compile(r"[ \t\n]*+")
_IN_TEST = re.compile(r"(?:[ \t]|\\\n|&&|\|\|?|[()]|[<>](?!\())*+")
_CAT = re.compile(r"""\$\(\s*cat +<<-? *['"]?\w+['"]?\n""")


def read(text: str, budget: Budget, depth: int) -> list[Command]:
    need(not re.search(r"[\0\x01\x7f]", text))  # bash drops these, or marks its own quoting with them.
    need(not text.endswith("\\"))  # It would escape the new line that is added.
    return _Script(text, budget, depth).read()


def _parse(text: str, budget: Budget) -> Node:
    """With one byte for each character, and a plain stand-in for what tree-sitter is known to misread."""
    plain = re.sub(r"[^\t\n -~]|\\(?=\w)", "x", without_heredocs(text, budget))
    source = plain.replace("<<<", "<  ").replace("<>", "> ").encode()
    deadline = thread_time() + _MOST_SECONDS

    def chunk(start: int, _: object) -> bytes:
        return source[start : start + _CHUNK] if thread_time() < deadline else b""

    root = Parser(_BASH).parse(chunk).root_node
    need(thread_time() < deadline, TOO_LARGE)
    return root


class _Script(Scanner):
    def __init__(self, text: str, budget: Budget, depth: int) -> None:
        budget.spend(depth, chars=len(text), words=10)
        super().__init__(f"{text}\n", budget, depth)
        self.root = _parse(self.source, budget)
        self.found: list[Command] = []
        self._heredoc: Heredoc | None = None
        """One whose text the cursor has yet to pass."""
        self._last_heredoc = self._last_joint = -1
        """Where the last one was, and the last keyword or operator other than a pipe."""

    def read(self) -> list[Command]:
        need(not self.root.has_error)
        self._walk(self.root.children)
        self._skip_to(len(self.source))
        need(not self._heredoc)
        return self.found

    def backticks(self, script: str) -> None:
        self.found += read(script, self.budget, self.depth + 1)

    def substitution(self) -> str:
        start, first, outer = self.at, len(self.found), self._heredoc
        if outer and start >= outer.start:
            return self._substitution_in_heredoc()
        node = self.root.named_descendant_for_byte_range(start, start + 2)
        if not node or not node.type.endswith("_substitution") or node.children[0].end_byte != start + 2:
            raise UndecidedError(UNREAD)
        self.at, self._heredoc = start + 2, None
        self._walk(node.children[1:])
        need(self.at == node.end_byte and self.source[self.at - 1] == ")" and not self._heredoc)
        # bash 5.2 prints a substitution and parses it again, and loses a `;` that follows a heredoc.
        need(self._last_heredoc < start or (self._last_joint < start and node.named_child_count == 1))
        self._heredoc = outer
        is_cat = _CAT.match(self.source, start) and len(self.found) == first + 1
        stdin = self.found[first].stdin if is_cat else None
        return stdin.shape.rstrip("\n") if stdin and stdin.is_known else GAP

    def _substitution_in_heredoc(self) -> str:
        """The tree has no heredocs, so it is parsed apart, up to the first bracket that completes it."""
        # One line only, since bash takes tabs and continuations out of a heredoc before it reads this.
        end, limit = self.at, self.source.find("\n", self.at)
        while end := self.source.find(")", end, limit) + 1:
            script = _Script(self.source[self.at : end], self.budget, self.depth + 1)
            if not script.root.has_error:
                script.substitution()
                self.at += script.at
                self.found += script.found
                return GAP
        raise UndecidedError(UNREAD)

    def _walk(self, nodes: list[Node], words: frozenset[Node] = frozenset()) -> None:
        """`words` are those that are no commands: a loop's variable and items, and what a `case` compares."""
        self.depth += 1
        stack = nodes[::-1]  # A long list is a deep tree.
        while stack:
            node = stack.pop()
            self.budget.spend(self.depth, words=1)
            if node.end_byte <= self.at or node.type in ("comment", "\n"):
                continue
            if node.type in _JOINING or (node.start_byte < self.at and node.children):
                stack += node.children[::-1]
                continue
            self._skip_to(node.start_byte)
            if node in words:
                self.word()
            elif node.type in _COMPOUND or node.type in _CLAUSES or self.sees("[[ "):
                self._compound(node)
            elif node.is_named:
                need(node.type != "c_style_for_statement", EVALUATED)
                self._simple()
            else:
                need(not self.sees("(("), EVALUATED)
                self._last_joint = self._last_joint if self.sees("| ", ")") else self.at
                need(self.take(_TOKEN) and self.at == node.end_byte)
        self.depth -= 1

    def _skip_to(self, place: int) -> None:
        while self.at < place:
            if self.take(_BLANKS) and self.at < place and not self.take(_COMMENT):
                need(self.sees("\n"))
                self.at += 1
                if self._heredoc:
                    need(self._heredoc.start == self.at)
                    self.at, self._heredoc = self._heredoc.after, None
        need(self.at == place)

    def _compound(self, node: Node) -> None:
        first = len(self.found)
        if variable := node.child_by_field_name("variable"):
            check_variable(self.source[variable.start_byte : variable.end_byte])
        if self.sees("[[ ") and node.type not in _CLAUSES:
            self._test()
            need(self.at == node.end_byte)
        else:
            words = [*node.children_by_field_name("value"), *filter(None, [variable])]
            self._walk(node.children, frozenset(words))
        if node.type not in _CLAUSES:
            rest = self._command()
            need(not rest.words)
            self.found += [Command([], [])] * bool(rest.files and len(self.found) == first)
            for each in self.found[first:] if rest.files else ():
                self.budget.spend(self.depth, words=len(rest.files))
                each.files.extend(rest.files)

    def _test(self) -> None:
        words = [self.word()]
        while self.take(_IN_TEST) and not self.sees("]]"):
            need(not self.sees("#"))
            words.append(self.word())
        need(self.source[self.at - 1] in " \t" and self.word().written == "]]")
        check_test(words, is_keyword=True)

    def _simple(self) -> None:
        start = self.at
        command = self._command()
        need(self.at > start)
        if command.words or command.files:
            self.found.append(command)

    def _command(self) -> Command:
        words: list[Word] = []
        files: list[Word] = []
        stdin, is_export, may_go_on = None, False, True
        while self.take(_BLANKS) and not _END.match(self.source, self.at):
            if redirect := self.take(_REDIRECT):
                given = self._redirect(redirect, files)
                if int(redirect[1] or (0 if redirect[0][0] == "<" else 1)) == 0:
                    stdin = given
                may_go_on &= bool(redirect[2])  # For dash, `&>` ends the command and another follows.
                continue
            start, assignment = self.at, _ASSIGNMENT.match(self.source, self.at)
            word = self.word()
            # Before a redirection, `{name}` assigns and a long number may be a descriptor.
            need(may_go_on and not (self.sees("<", ">") and re.fullmatch(r"\{.*|\d+", word.written, re.S)))
            if assignment and not words:
                check_variable(assignment[1])
                if self.sees("(") and self.at == assignment.end():
                    self._array()
            elif assignment and is_export and word.is_open:  # Here a value is not split.
                need("{" not in word.written.replace("${", ""))
                words.append(Word(word.written, assignment[0] + GAP))
            else:
                is_export |= not words and self.source[start : self.at] == "export"
                words.append(word)
        return Command(words, files, stdin)

    def _array(self) -> None:
        self.at += 1
        while self.take(_SPACE) and not self.sees(")"):
            need(not self.sees("[", "#") and not self._heredoc, EVALUATED)
            self.word()
        self.at += 1
        need(self.sees(*" \t\n;&|)"))

    def _redirect(self, redirect: re.Match[str], files: list[Word]) -> Word | None:
        """Give the text that it feeds in, if any."""
        if (operator := redirect[2]) in ("<<", "<<-"):
            return self._read_heredoc(redirect.start(2))
        self.take(_BLANKS)
        need(not self.sees("#"))
        start, word = self.at, self.word()
        if operator == "<<<":
            return word
        if operator in ("<&", ">&"):
            if re.fullmatch(r"[0-9]+-?|-", self.source[start : self.at]):
                return None
            need(re.fullmatch(r"[\w./][\w./-]*", word.shape))  # bash expands this word twice.
        files.append(word)
        return None

    def _read_heredoc(self, place: int) -> Word:
        if self._heredoc or not (heredoc := heredoc_at(self.source, place)):
            raise UndecidedError(UNREAD)
        text = shape = self.source[heredoc.start : heredoc.end]
        self._heredoc, self._last_heredoc = heredoc, place
        if not heredoc.is_quoted:
            self.at = heredoc.start
            shape = self.quoted(heredoc.end).shape
        self.at = heredoc.operator_end
        return Word(text, re.sub(r"(?m)^\t+", "", shape) if heredoc.is_indented else shape)
