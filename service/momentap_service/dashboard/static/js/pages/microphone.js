export function microphonePage(){return document.createElement("div")}
