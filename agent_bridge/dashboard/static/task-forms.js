// The forms in which the person creates a task, or moves one.

import { field, input, openForm, peerOptions, select } from "./dialog.js";
import { h } from "./dom.js";
import { post } from "./server.js";

const PRIORITIES = ["low", "medium", "high", "urgent"].map((word) => [word, word]);

export function openNewTaskForm(state, board) {
  const nobody = ["", state.coordinator ? "Let the coordinator choose" : "Nobody yet"];
  openForm({
    title: "New task",
    content: [
      field("Title", input("title", { required: true })),
      field("Description", h("textarea", { name: "body", rows: 4 }), "Every peer in the bridge can read a task."),
      field("Assign to", select("to", [nobody, ...peerOptions(state.peers)])),
      h(".pair", field("Priority", select("priority", PRIORITIES, "medium")), field("Due in", input("due", { placeholder: "30m, 4h or 2d" }))),
    ],
    confirm: "Create",
    submit: (fields) => post("create-task", { ...fields, board }),
  });
}

function openMoveForm(task, move, { control, ...form }) {
  openForm({
    ...form,
    content: [h("p", h("b", { dir: "auto" }, task.title)), control],
    submit: (fields) => post("move-task", { ...fields, id: task.fullId, move }),
  });
}

export const MOVES = {
  assign: {
    label: "Assign…",
    open: (task, state) => openMoveForm(task, "assign", {
      title: "Assign the task",
      control: field("Assign to", Object.assign(select("to", [["", "Choose…"], ...peerOptions(state.peers)]), { required: true })),
      confirm: "Assign",
    }),
  },
  unblock: {
    label: "Unblock…",
    open: (task) => openMoveForm(task, "unblock", {
      title: "Unblock the task",
      control: field("What has changed", input("text")),
      confirm: "Unblock",
    }),
  },
  cancel: {
    label: "Cancel task…",
    open: (task) => openMoveForm(task, "cancel", {
      title: "Cancel the task?",
      control: field("Reason", input("text")),
      confirm: "Cancel the task",
      dismiss: "Keep it",
      isDestructive: true,
    }),
  },
};
